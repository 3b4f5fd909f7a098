// Curing an etcd that is out of space. The cluster takes no writes meanwhile, so no window or canary holds this up.
import { type EtcdSpace, isFull, stillFull } from '../../cluster/gates/etcd-space.ts';
import { Failure } from '../../cluster/problem.ts';
import { isControlPlane } from '../../cluster/site.ts';
import type { Node } from '../../cluster/spec.ts';
import type { Run } from '../runtime/operation.ts';
import { snapshotBeforeEtcdChange } from './reconfigure.ts';
import type { Applying, Work } from './work.ts';

export const isEtcdFull = (op: Applying) => op.input.objects.includes('etcd/local');

export async function freeEtcdSpace(op: Applying, work: Work): Promise<void> {
  const site = op.site();
  const members = op.joinedNodes.filter((node) => isControlPlane(node) && node.hold === undefined);
  const spaces = new Map<Node, EtcdSpace>();
  const defragment = async (run: Run, node: Node) => spaces.set(node, await run.on(node, 'defragmentEtcd', site, node));
  const full = () => [...spaces].filter(([, space]) => isFull(space));

  await op.anywhere(undefined, 'etcd/compact').compactEtcd(site);
  for (const node of members)
    await op.forHost(node, () => op.step(node, 'etcd/defrag', (run) => defragment(run, node)));

  // Only the file's quota can help these.
  const cramped = full().filter(([node]) => work.needs(node, 'etcd/local'));
  if (cramped.length > 0) await snapshotBeforeEtcdChange(op, work);
  for (const [node] of cramped) {
    const restart = (run: Run) => run.on(node, 'controlPlane', site, node, ['etcd']);
    await op.forHost(node, () => op.step(node, 'etcd/local', restart, 'committed'));
  }

  await op.step(undefined, 'etcd/disarm', async (run) => {
    if (full().length > 0) await run.anywhere('compactEtcd', site);
    for (const [node] of full()) await defragment(run, node);
    const [worst] = full();
    if (worst) throw new Failure('refused', stillFull(worst[1]));
    await run.anywhere('disarmEtcd', site);
  });
}
