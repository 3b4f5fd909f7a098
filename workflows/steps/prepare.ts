import type { ApplyParams, OperationParams } from '../../cluster/inputs.ts';
import type { Site } from '../../cluster/site.ts';
import type { Node } from '../../cluster/spec.ts';
import { spread } from '../runtime/batching.ts';
import { defineHostTask } from '../runtime/host-task.ts';
import type { Operation } from '../runtime/operation.ts';
import type { Mode } from '../runtime/step.ts';
import type { Applying, Work } from './work.ts';

const isApply = (params: OperationParams): params is ApplyParams => 'upgrades' in params;

const withHosts = (op: Operation, site: Site): Site => ({ ...site, hostRanges: op.input.basis.hostRanges });

export async function prepare(op: Operation, site: Site, node: Node, mode?: Mode): Promise<void> {
  if (!node.prepare) return;
  const plans = isApply(op.input) ? op.input.hosts : [];
  const planned =
    !op.input.handOver?.unconfirmed.includes(node.address) &&
    plans.some(({ address, phases }) => address === node.address && phases.includes('prepare'));
  await op.on(node, 'prepare', mode).prepare(withHosts(op, site), node, planned);
}

const opening = defineHostTask('firewall', async (op, { address }, site: Site) => {
  const node = op.hosts.get(address)?.node;
  if (node) await op.on(node, 'prepare/firewall').openFirewall(withHosts(op, site), node);
});

/** A member's firewall lets in only the cluster's hosts, so it must know of a newcomer before that joins. */
export async function admitNewcomers(op: Applying, work: Work): Promise<void> {
  const members = work.members.filter((host) => work.planOf(host)?.firewall);
  if (work.newcomers.length + work.movers.length > 0 && members.length > 0)
    await spread(op, members, opening(op.site()));
}
