// What every command shares: its common flags, its example, and how it ends.
import { type Command, InvalidArgumentError, Option } from 'commander';
import { askWith } from '../access/prompt.ts';
import { refusal } from '../cluster/problem.ts';
import { askHidden } from './ask-secret.ts';
import { consent } from './confirm.ts';
import { EXIT, exitOfError, Interrupted } from './exit.ts';
import type * as FleetCommands from './fleet.ts';
import { type CommonFlags, Invocation } from './invocation.ts';

interface Definition<Flags> {
  /** The name and its arguments, such as `skip <host...>`. */
  usage: string;
  summary: string;
  example: string;
  options?: Option[];
  /** For `--output`, besides text and json. */
  formats?: string[];
  /** False for a command that reads no cluster file. */
  file?: false;
  /** It ends by itself when interrupted, and that is no failure. */
  longLived?: true;
  /** When interrupted, it clears away what it has made before it throws `Interrupted`. */
  cleansUp?: true;
  under?: Command;
  /** What it does with a fleet's file, and the flags that count there. */
  fleet?: { run: keyof typeof FleetCommands; flags?: (keyof Flags & string)[] };
  /** Resolves to the exit code. */
  run: (call: Invocation, flags: Flags, args: string[]) => Promise<number>;
}

/** May be given several times, each with a comma-separated list. */
export function listOption(flags: string, help: string): Option {
  return new Option(flags, help).argParser((text, earlier: string[] | undefined) => {
    const items = text.split(',').flatMap((item) => item.trim() || []);
    // An unset variable in `--limit "$HOSTS"` must not widen a change to every host.
    if (items.length === 0) throw new InvalidArgumentError('It is empty.');
    return [...(earlier ?? []), ...items];
  });
}

/** Refuses a second value, which would silently replace the first. */
export function valueOption(flags: string, help: string): Option {
  return new Option(flags, help).argParser((text, earlier: string | undefined) => {
    if (text.trim() === '') throw new InvalidArgumentError('It is empty.');
    if (earlier !== undefined && earlier !== text) throw new InvalidArgumentError('Give this flag only once.');
    return text;
  });
}

function formatOption(formats: string[]): Option {
  const choices = `${formats.slice(0, -1).join(', ')} or ${formats.at(-1) ?? ''}`;
  return new Option('-o, --output <format>', `${choices} (default: text)`).argParser((text) => {
    const format = text.trim().toLowerCase();
    if (!formats.includes(format)) throw new InvalidArgumentError(`Choose ${choices}.`);
    return format;
  });
}

async function runOnEither<Flags>(
  call: Invocation,
  flags: Flags & object,
  args: string[],
  { run, fleet, options = [] }: Definition<Flags>,
) {
  const client = fleet && (await call.openFleet());
  if (!client) return run(call, flags, args);
  const stray = options.find(
    (option) => option.attributeName() in flags && !fleet.flags?.some((name) => name === option.attributeName()),
  );
  if (stray)
    throw refusal(
      'Usage',
      `${stray.long ?? ''} is for one cluster, and this is a fleet.`,
      "Give that cluster's own file with -f.",
    );
  return (await import('./fleet.ts'))[fleet.run](call, client, flags, args);
}

export class Commands {
  exitCode: number = EXIT.done;

  constructor(
    readonly program: Command,
    readonly signal: AbortSignal,
  ) {}

  /** The title in `--help` of the commands added from now on. */
  heading(title: string): void {
    this.program.commandsGroup(`${title}:`);
  }

  /** A command that only holds others, which name it as `under`. */
  parent(name: string, summary: string, example: string): Command {
    return this.program
      .command(name)
      .description(summary)
      .helpCommand(false)
      .addHelpText('after', `\nExample:\n  ${example}`);
  }

  add<Flags>(definition: Definition<Flags>): Command {
    const { usage, summary, example, options = [], file, longLived, cleansUp, under = this.program } = definition;
    const command = under.command(usage).description(summary).addHelpText('after', `\nExample:\n  ${example}`);
    for (const option of options) command.addOption(option);
    if (file !== false)
      command.addOption(
        valueOption(
          '-f, --file <file>',
          `the cluster's file${definition.fleet ? ", or a fleet's" : ''} (default: cluster.yaml)`,
        ),
      );
    command.addOption(formatOption(['text', 'json', ...(definition.formats ?? [])]));
    command.action(async () => {
      // A parent that is a command itself takes the flags that both have.
      const flags = command.optsWithGlobals<Flags & CommonFlags>();
      const call = new Invocation(flags, this.signal);
      const ended = new AbortController();
      // Nobody watches the terminal of a worker or a console.
      if (!longLived && process.stdin.isTTY && process.stderr.isTTY)
        askWith((question) => askHidden(question, ended.signal), consent);
      try {
        const running = runOnEither(call, flags, command.args, definition);
        this.exitCode = await (longLived || cleansUp ? running : call.unlessInterrupted(running));
      } catch (error) {
        this.exitCode = exitOfError(error);
        call.output.error(error instanceof Interrupted ? call.interruption() : error, this.exitCode);
      }
      // An open question holds back standard error.
      ended.abort();
      await call.close();
    });
    return command;
  }
}
