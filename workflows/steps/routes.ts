// The builtin network: each host has a route to every other node.
import type { PodRange } from '../../activities/node/network.ts';
import type { Site } from '../../cluster/site.ts';
import type { Node } from '../../cluster/spec.ts';
import { spread } from '../runtime/batching.ts';
import { defineHostTask } from '../runtime/host-task.ts';
import type { Operation, Run } from '../runtime/operation.ts';

const listings = new WeakMap<Operation, { begun: number; last?: { number: number; ranges: PodRange[] } }>();

/** Steps that ask at the same time share one listing. It began after they asked, unless an older one `suffices`. */
function podRanges(op: Operation, run: Run, site: Site, suffices: (ranges: PodRange[]) => boolean) {
  const state = listings.get(op) ?? { begun: 0 };
  const asked = state.begun;
  listings.set(op, state);
  return op.locks.holding('ranges', async () => {
    if (state.last && (state.last.number > asked || suffices(state.last.ranges))) return state.last.ranges;
    const number = ++state.begun;
    const nodes = await run.anywhere('listNodes', site);
    state.last = { number, ranges: nodes.map(({ name, addresses, podCidrs }) => ({ name, addresses, podCidrs })) };
    return state.last.ranges;
  });
}

/** `alone` gives the host its own range and no routes, for a new node that no other has a route to yet. */
export function network(op: Operation, site: Site, node: Node, alone = false): Promise<void> {
  const isOwn = ({ name, podCidrs }: PodRange) => name === node.name && podCidrs.length > 0;
  return op.step(node, 'addon/network', async (run) => {
    // A batch begins after the nodes that it must know have joined, and a fleet's listing is large.
    const ranges = alone
      ? [(await run.anywhere('lookUpNode', site, node.name)) ?? []].flat()
      : await podRanges(op, run, site, (known) => op.isBatch && run.attempt === 1 && known.some(isOwn));
    await run.on(node, 'network', site, node, ranges);
  });
}

const route = defineHostTask('routes', async (op, { address }, site: Site) => {
  const node = op.hosts.get(address)?.node;
  if (node) await network(op, site, node);
});

/** Brings the builtin network's routes on these hosts in step with the cluster's nodes. */
export async function routes(op: Operation, site: Site, nodes: Node[]): Promise<void> {
  if (site.settings.network !== 'builtin') return;
  await spread(op, nodes, route(site));
}
