// The end of an `apply`: routes to the new nodes, the record, and the last check.
import { condition } from '@temporalio/workflow';
import { type Member, withMembers } from '../../cluster/records.ts';
import type { Node } from '../../cluster/spec.ts';
import { saveRecord } from '../runtime/claim.ts';
import { installAddons } from './addons.ts';
import { routes } from './routes.ts';
import type { Applying, Work } from './work.ts';

/** Finishes when all the work has ended, and before that for the hosts that have joined whenever the rest is parked. */
export async function finishInWaves(op: Applying, work: Work, flows: Promise<void>[]): Promise<void> {
  const state = { ended: false, served: 0 };
  const joined = () => work.newcomers.filter(({ address }) => work.done.has(address)).length;

  async function waves(): Promise<void> {
    for (;;) {
      await condition(() => state.ended || (op.status.isIdle() && joined() > state.served));
      if (state.ended) return;
      state.served = joined();
      await finish(op, work);
    }
  }

  /** The routes need only the pod ranges, so they are written while the last newcomer gets Ready. */
  async function routeEarly(): Promise<void> {
    // A member that changes may get another address, and a step that parks beside its change would free its slot.
    if (op.input.upgrades.length > 0 || work.members.some((host) => work.planOf(host)?.action !== 'none')) return;
    const due = () => work.registered.size > 0 && work.registered.size === work.newcomers.length;
    await op.status.until(() => state.ended || due());
    if (!due() || !work.allows('addon/network')) return;
    const last = [...work.registered].at(-1);
    const nodes = atWork(op, ({ joined, address }) => joined || work.registered.has(address));
    await routes(
      op,
      op.site(),
      nodes.filter(({ address }) => address !== last),
    );
    for (const { address } of nodes) work.routed.add(address);
  }

  await op.together([op.together(flows).finally(() => (state.ended = true)), waves(), routeEarly()]);
  await finish(op, work);
}

function atWork(op: Applying, counts: (member: Member) => boolean): Node[] {
  const parked = op.status.parked();
  return [...op.hosts.values()]
    .filter(({ node, member }) => counts(member) && node.hold === undefined && !parked.has(node.address))
    .map(({ node }) => node);
}

async function finish(op: Applying, work: Work): Promise<void> {
  const site = op.site();
  const hosts = [...op.hosts.values()];
  const working = atWork(op, ({ joined }) => joined);
  // Even a host outside --limit needs a route to a new node.
  const routed = working.filter(
    (node) =>
      (work.newcomers.length > 0 && work.allows('addon/network')) ||
      work.planOf(node)?.phases.includes('addon/network') ||
      work.planOf(node)?.action === 'unreachable',
  );
  await routes(
    op,
    site,
    routed.filter(({ address }) => !work.routed.has(address)),
  );
  await saveRecord(op, (record) => ({
    members: withMembers(
      record.members,
      hosts.map(({ member }) => member),
    ),
  }));
  if (!op.record.trial) await installAddons(op, work, working);
  const names = working.filter(({ address }) => work.done.has(address)).map(({ name }) => name);
  await op.anywhere(undefined, 'verify').verify(site, names);
}
