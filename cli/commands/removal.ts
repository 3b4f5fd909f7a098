import type { Commands } from '../command.ts';
import type { ProposalFlags } from '../invocation.ts';
import { operate, proposalOptions } from '../operate.ts';

export function removalCommands(commands: Commands): void {
  commands.heading('Take hosts out');
  commands.add<ProposalFlags>({
    usage: 'remove <host>',
    summary: 'Drain a host, take it out and wipe it',
    example: 'slipway remove worker-2',
    options: proposalOptions(),
    run: (call, flags, [host = '']) =>
      operate(call, { command: 'remove', host }, flags, (name) => ({
        text: `Remove this host from cluster ${name}?`,
        name: host.trim(),
      })),
  });
  commands.add<ProposalFlags>({
    usage: 'reset',
    summary: 'Destroy the cluster and its data on every host',
    example: 'slipway reset -f staging.yaml',
    options: proposalOptions(),
    run: (call, flags) =>
      operate(call, { command: 'reset' }, flags, (name) => ({ text: 'Destroy this cluster and all its data?', name })),
  });
}
