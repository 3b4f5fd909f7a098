import { Option } from 'commander';
import type { Steering } from '../../cluster/audit.ts';
import type { Command } from '../../cluster/operation.ts';
import { refusal } from '../../cluster/problem.ts';
import { type Commands, valueOption } from '../command.ts';
import { EXIT, exitOfHealth } from '../exit.ts';
import type { Invocation } from '../invocation.ts';
import { type KnownFlags, knownOptions, showKnown } from '../known-clusters.ts';
import { follow, reasonOption, windowOption } from '../operate.ts';
import { statusLines } from '../views/status.ts';

const STEERING: { command: Command['command']; hosts?: string; summary: string; example?: string }[] = [
  { command: 'pause', summary: 'Stop at the next safe point, until resume' },
  { command: 'resume', summary: 'Go on after a pause or an interruption' },
  { command: 'approve', summary: 'Go on after a canary, commit a trial, or retire the former keys' },
  { command: 'retry', hosts: '[host...]', summary: 'Try parked hosts again: those named, or all', example: 'worker-2' },
  { command: 'skip', hosts: '<host...>', summary: 'Go on without these parked hosts', example: 'worker-2 10.0.0.15' },
  { command: 'cancel', summary: 'End the operation at the next safe point' },
];

async function steer(call: Invocation, command: Steering, waitForWindow?: boolean): Promise<number> {
  const client = await call.open();
  const since = Date.now();
  call.beginOperating();
  // Nobody can tell a change window to open, or a trial's time to pass: all that such an operation needs is a command that runs it.
  const awaitsWindow = command.command === 'resume' && (await client.current())?.waiting?.until !== undefined;
  if (!awaitsWindow) await client.steer(command);
  return follow(call, client, { since, waitForWindow });
}

async function watch(call: Invocation, waitForWindow?: boolean): Promise<number> {
  const client = await call.open();
  call.operating = true;
  return follow(call, client, { since: 0, waitForWindow, onlyWatch: true });
}

export function steeringCommands(commands: Commands): void {
  commands.heading('Watch and steer the open operation');
  commands.add<KnownFlags & { wait?: boolean; waitForWindow?: boolean; bundle?: string }>({
    usage: 'status',
    summary: "Show the hosts' health, what is wrong and the latest operation",
    example: 'slipway status -f prod.yaml -o json',
    options: [
      new Option('--wait', 'watch the latest operation until it ends, parks or waits, and exit with its code'),
      windowOption().implies({ wait: true }),
      new Option(
        '--exit-code',
        'exit 1 if the cluster is unwell, 7 if that is unknown, 3 if an operation is parked',
      ).conflicts(['wait', 'forget', 'bundle']),
      ...knownOptions().map((option) => option.conflicts('wait')),
      valueOption('--bundle <file>', 'also write a .tar.gz for a bug report, with secrets removed').conflicts([
        'wait',
        'waitForWindow',
        'all',
        'forget',
      ]),
    ],
    fleet: { run: 'status', flags: ['wait', 'waitForWindow', 'exitCode'] },
    async run(call, { wait, waitForWindow, bundle, ...flags }) {
      if (flags.all || flags.forget) return showKnown(call, flags);
      if (wait) return watch(call, waitForWindow);
      if (bundle !== undefined) return (await import('../bug-report.ts')).reportBug(call, bundle);
      const { statusOf } = await import('../../inspect/status.ts');
      const status = await statusOf(await call.open());
      call.output.result('Status', status, statusLines(status, call.spell, Date.now()));
      call.output.warn(status.warnings);
      return flags.exitCode ? exitOfHealth([status]) : EXIT.done;
    },
  });
  for (const { command, hosts = '[cluster...]', summary, example = '-f prod.yaml' } of STEERING) {
    commands.add<{ waitForWindow?: boolean; reason?: string }>({
      usage: `${command} ${hosts}`,
      summary,
      example: `slipway ${command} ${example}`,
      options: [reasonOption(), ...(command === 'pause' || command === 'cancel' ? [] : [windowOption()])],
      fleet: { run: command, flags: ['reason', 'waitForWindow'] },
      run(call, { waitForWindow, reason }, hosts) {
        if (command === 'retry' || command === 'skip') return steer(call, { command, hosts, reason }, waitForWindow);
        if (hosts.length === 0) return steer(call, { command, reason }, waitForWindow);
        throw refusal('Usage', `${command} takes names only with a fleet's file.`, 'Leave them out.');
      },
    });
  }
}
