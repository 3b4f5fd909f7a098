import { Option } from 'commander';
import { parseDuration } from '../../cluster/duration.ts';
import { refusal } from '../../cluster/problem.ts';
import { type Commands, listOption, valueOption } from '../command.ts';
import type { ProposalFlags } from '../invocation.ts';
import { operate, proposalOptions, windowOption } from '../operate.ts';

interface Flags extends ProposalFlags {
  pool?: string[];
  limit?: string[];
  run?: string;
  runTimeout?: string;
  reboot?: boolean;
  afresh?: boolean;
}

/** A step's attempt may last a day. */
const LONGEST_HOURS = 12;

function secondsOf({ run, runTimeout }: Flags): number {
  if (run === undefined && runTimeout !== undefined) {
    throw refusal('Timeout', '--run-timeout limits a script, and there is none.', 'Add --run, or leave it out.');
  }
  const seconds = parseDuration((runTimeout ?? '1h').trim().toLowerCase()) ?? 0;
  if (seconds >= 1 && seconds <= LONGEST_HOURS * 3600) return Math.ceil(seconds);
  const remedy = `Give a duration from 1s to ${LONGEST_HOURS}h, such as 30m.`;
  throw refusal('Timeout', `--run-timeout cannot be ${runTimeout ?? ''}.`, remedy);
}

export function maintainCommands(commands: Commands): void {
  commands.heading('Patch and reboot hosts');
  commands.add<Flags>({
    usage: 'maintain',
    summary: 'Drain each host in turn, run a script on it, reboot it and give it back',
    example: 'slipway maintain --pool gpu --run ./patch.sh --reboot',
    options: [
      valueOption('--run <script>', 'a file on this machine, or a command, to run as root on each host'),
      valueOption('--run-timeout <duration>', 'when to stop the script (default: 1h)'),
      new Option('--reboot', 'reboot each host, after the script'),
      listOption('--pool <pools>', 'only the hosts of these pools'),
      listOption('--limit <hosts>', 'only these addresses, node names, pools or roles'),
      new Option('--afresh', 'give every host a new turn, even if this command has left a round unfinished'),
      windowOption(),
      ...proposalOptions(),
    ],
    async run(call, flags) {
      const { pool: pools, limit, run, reboot, afresh } = flags;
      const timeoutSeconds = secondsOf(flags);
      const { scriptOf } = await import('../script.ts');
      const script = run === undefined ? undefined : { ...(await scriptOf(run)), timeoutSeconds };
      const intent = { command: 'maintain', options: { pools, limit, script, reboot, afresh } } as const;
      return operate(call, intent, flags, (name) => ({ text: `Maintain these hosts of cluster ${name}?` }));
    },
  });
}
