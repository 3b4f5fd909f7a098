import { Command, CommanderError } from 'commander';
import { WAY_BACK } from '../cluster/gates/skew.ts';
import { refusal } from '../cluster/problem.ts';
import manifest from '../package.json' with { type: 'json' };
import { Commands } from './command.ts';
import { adoptCommands } from './commands/adopt.ts';
import { applyCommands } from './commands/apply.ts';
import { artifactCommands } from './commands/artifacts.ts';
import { backupCommands } from './commands/backup.ts';
import { checkCommands } from './commands/check.ts';
import { completionCommands } from './commands/completion.ts';
import { consoleCommands } from './commands/console.ts';
import { credentialCommands } from './commands/credentials.ts';
import { describeCommands } from './commands/describe.ts';
import { fileCommands } from './commands/file.ts';
import { historyCommands } from './commands/history.ts';
import { hostWorkerCommands } from './commands/host-worker.ts';
import { maintainCommands } from './commands/maintain.ts';
import { removalCommands } from './commands/removal.ts';
import { steeringCommands } from './commands/steering.ts';
import { teamCommands } from './commands/team.ts';
import { tokenCommands } from './commands/token.ts';
import { EXIT } from './exit.ts';
import { Output } from './output.ts';

/** In the order of `--help`. A group imports what is slow to load only inside its actions. */
const GROUPS = [
  fileCommands,
  adoptCommands,
  artifactCommands,
  applyCommands,
  maintainCommands,
  steeringCommands,
  describeCommands,
  checkCommands,
  consoleCommands,
  historyCommands,
  credentialCommands,
  tokenCommands,
  backupCommands,
  removalCommands,
  teamCommands,
  hostWorkerCommands,
  completionCommands,
];

/** Words that people bring from other tools, each with what does that here. */
const ELSEWHERE: [names: string[], remedy: string][] = [
  [['upgrade', 'update'], 'Raise kubernetesVersion in the cluster file, then run `slipway apply`.'],
  [['downgrade'], `\`slipway rollback\` ends a trial of a new minor. ${WAY_BACK}`],
  [['diff'], '`slipway plan` shows what differs between the cluster and its file.'],
  [['create', 'join', 'add', 'scale'], 'List the hosts in the cluster file, then run `slipway apply`.'],
  [['drain', 'reboot', 'patch'], '`slipway maintain` drains each host in turn, runs a script on it and reboots it.'],
];

/** A usage error stops the parser before it has read every flag. */
function asksForJson(args: string[]): boolean {
  return /(^| )(-o ?|--output[ =])json( |$)/i.test(args.join(' '));
}

/** Resolves to the exit code. */
export async function run(args: string[], signal: AbortSignal): Promise<number> {
  const program = new Command('slipway')
    .description('Builds, grows, upgrades and repairs Kubernetes clusters on plain Linux hosts.')
    .version(manifest.version)
    .helpCommand(false)
    .showHelpAfterError('Add --help to see the flags and an example.')
    .addHelpText('after', '\nRun `slipway COMMAND --help` for its flags and an example.')
    .exitOverride();
  const [word = ''] = args;
  const hint = ELSEWHERE.find(([names]) => names.includes(word))?.[1];
  if (hint) {
    new Output(asksForJson(args)).error(refusal('Usage', `There is no command ${word}.`, hint), EXIT.refused);
    return EXIT.refused;
  }
  const commands = new Commands(program, signal);
  for (const group of GROUPS) group(commands);
  try {
    await program.parseAsync(args, { from: 'user' });
    return commands.exitCode;
  } catch (error) {
    if (!(error instanceof CommanderError)) throw error;
    if (error.exitCode === 0) return EXIT.done;
    const usage = refusal('Usage', error.message.replace(/^error: /, ''), 'Add --help to see the flags.');
    if (asksForJson(args)) new Output(true).document('Error', { exitCode: EXIT.refused, problems: usage.problems });
    return EXIT.refused;
  }
}
