import type { Commands } from '../command.ts';
import { carryOut, type ProposalFlags, proposalOptions } from '../operate.ts';

export function removalCommands(commands: Commands): void {
  commands.heading('Take hosts out');
  commands.add<ProposalFlags>({
    usage: 'remove <host>',
    summary: 'Drain a host, take it out and wipe it',
    example: 'slipway remove worker-2',
    options: proposalOptions(),
    async run(call, flags, [host = '']) {
      const client = await call.open();
      const proposal = await client.proposeRemove(host, { takeOver: flags.takeOver });
      const question = { text: `Remove this host from cluster ${client.cluster.name}?`, name: host.trim() };
      return carryOut(call, client, proposal, { ...flags, question });
    },
  });
  commands.add<ProposalFlags>({
    usage: 'reset',
    summary: 'Destroy the cluster and its data on every host',
    example: 'slipway reset -f staging.yaml',
    options: proposalOptions(),
    async run(call, flags) {
      const client = await call.open();
      const proposal = await client.proposeReset({ takeOver: flags.takeOver });
      const question = { text: 'Destroy this cluster and all its data?', name: client.cluster.name };
      return carryOut(call, client, proposal, { ...flags, question });
    },
  });
}
