// The first `apply` on hosts that kubeadm joined. It records whose they are, and changes nothing else.
import type { AdoptParams } from '../cluster/adoption.ts';
import type { Input } from '../cluster/inputs.ts';
import type { Progress } from '../cluster/operation.ts';
import { withMember } from '../cluster/records.ts';
import { isControlPlane } from '../cluster/site.ts';
import { claimCluster, saveRecord } from './runtime/claim.ts';
import { operate } from './runtime/operate.ts';

export function adopt(input: Input<AdoptParams>): Promise<Progress> {
  return operate(input, async (op) => {
    const { record, hosts, marked } = input;
    await claimCluster(op);
    const adoptees = [...op.hosts.values()].filter(({ node }) => hosts.includes(node.address));
    const members = adoptees.map(({ member }) => ({ ...member, voter: isControlPlane(member) || undefined }));
    await saveRecord(op, (before) => ({ members: members.reduce(withMember, before.members) }), op.stored ?? record);
    const site = op.site(op.record.applied);
    op.status.leaves = () => ['Some hosts are not adopted yet. `slipway apply` finishes that.'];
    await op.everywhere(
      adoptees.map(({ node }) => node),
      (node) =>
        op.step(node, 'adopt', async (run) => {
          if (marked.includes(node.address)) await run.anywhere('markNode', site, node);
          await run.on(node, 'adoptHost', site, node, { id: record.id, name: record.name });
        }),
    );
  });
}
