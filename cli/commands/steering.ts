import type { Command } from '../../cluster/operation.ts';
import type { Commands } from '../command.ts';
import type { Invocation } from '../invocation.ts';
import { follow, windowOption } from '../operate.ts';

const STEERING: { command: Command['command']; hosts?: string; summary: string; example?: string }[] = [
  { command: 'pause', summary: 'Stop at the next safe point, until resume' },
  { command: 'resume', summary: 'Go on after a pause or an interruption' },
  { command: 'approve', summary: 'Go on after a canary' },
  { command: 'retry', hosts: '[host...]', summary: 'Try parked hosts again: those named, or all', example: 'worker-2' },
  { command: 'skip', hosts: '<host...>', summary: 'Go on without these parked hosts', example: 'worker-2 10.0.0.15' },
  { command: 'cancel', summary: 'End the operation at the next safe point' },
];

async function steer(call: Invocation, command: Command, waitForWindow?: boolean): Promise<number> {
  const client = await call.open();
  const since = Date.now();
  call.beginOperating();
  await client.steer(command);
  return follow(call, client, { since, waitForWindow });
}

export function steeringCommands(commands: Commands): void {
  commands.heading('Watch and steer the open operation');
  for (const { command, hosts = '', summary, example = '-f prod.yaml' } of STEERING) {
    commands.add<{ waitForWindow?: boolean }>({
      usage: `${command} ${hosts}`.trim(),
      summary,
      example: `slipway ${command} ${example}`,
      options: command === 'pause' || command === 'cancel' ? [] : [windowOption()],
      run: (call, { waitForWindow }, hosts) =>
        steer(call, command === 'retry' || command === 'skip' ? { command, hosts } : { command }, waitForWindow),
    });
  }
}
