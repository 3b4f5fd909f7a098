// The builtin network: each host has a route to every other node.
import { hasRange, type RouteTable } from '../../cluster/route-table.ts';
import type { Site } from '../../cluster/site.ts';
import type { Node } from '../../cluster/spec.ts';
import { spread } from '../runtime/batching.ts';
import { defineHostTask } from '../runtime/host-task.ts';
import type { Operation, Run } from '../runtime/operation.ts';

const listings = new WeakMap<Operation, { begun: number; last?: { number: number; table: RouteTable } }>();

/** Steps that ask at the same time share one listing. It began after they asked, unless an older one `suffices`. */
function sharedTable(op: Operation, run: Run, site: Site, suffices: (table: RouteTable) => boolean) {
  const state = listings.get(op) ?? { begun: 0 };
  const asked = state.begun;
  listings.set(op, state);
  return op.locks.holding('ranges', async () => {
    if (state.last && (state.last.number > asked || suffices(state.last.table))) return state.last.table;
    state.last = { number: ++state.begun, table: await run.anywhere('routeTable', site) };
    return state.last.table;
  });
}

/** For a large cluster whose routes have probably not changed. Sending them to each host grows with its square. */
export async function routesDigest(op: Operation, site: Site): Promise<string | undefined> {
  if (!op.isLarge || site.settings.network !== 'builtin') return undefined;
  return op.anywhere(undefined, 'addon/network').routesDigest(site);
}

/**
 * `alone` gives the host its own range and no routes, for a new node that no other has a route to yet. A host that has
 * the routes of `digest` is left as it is.
 */
export function network(
  op: Operation,
  site: Site,
  node: Node,
  { alone = false, digest }: { alone?: boolean; digest?: string } = {},
): Promise<void> {
  return op.step(node, 'addon/network', async (run) => {
    if (digest !== undefined && (await run.on(node, 'hasRoutes', node, digest))) return;
    // A batch begins after the nodes that it must know have joined.
    const suffices = (table: RouteTable) => op.isBatch && run.attempt === 1 && hasRange(table, node.name);
    const table = await (alone ? run.anywhere('routeTable', site, node.name) : sharedTable(op, run, site, suffices));
    await run.on(node, 'network', site, node, table);
  });
}

const route = defineHostTask('routes', async (op, { address }, { site, digest }: { site: Site; digest?: string }) => {
  const node = op.hosts.get(address)?.node;
  if (node) await network(op, site, node, { digest });
});

/** Brings the builtin network's routes on these hosts in step with the cluster's nodes. */
export async function routes(op: Operation, site: Site, nodes: Node[], digest?: string): Promise<void> {
  if (site.settings.network !== 'builtin') return;
  await spread(op, nodes, route({ site, digest }));
}
