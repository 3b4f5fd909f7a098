import type { Holding } from '../../activities/external-etcd/check.ts';
import { Failure } from '../../cluster/problem.ts';
import type { Site } from '../../cluster/site.ts';
import type { HostSpec, Node } from '../../cluster/spec.ts';
import type { Operation, Run } from '../runtime/operation.ts';
import { startKubelet } from './join-steps.ts';

export async function checkExternalEtcd(op: Operation, node: Node, holding?: Holding): Promise<void> {
  const site = op.site();
  if (!site.settings.kubeadm.etcd.external) return;
  await op.on(node, 'etcd/external').checkExternalEtcd(site, holding);
}

/**
 * Adds the host to etcd as a learner and promotes it, one host at a time. `stale` is a former member to drop first.
 * Its kubelet starts only at its turn: it backs off for ever longer while its own API server does not answer.
 */
export function joinEtcd(
  op: Operation,
  site: Site,
  node: Node,
  { stale, founded }: { stale?: string; founded?: () => Promise<void> } = {},
): Promise<void> {
  const { address, name } = node;

  async function attempt(run: Run): Promise<void> {
    if (stale !== undefined) await run.anywhere('dropMember', site, address, stale);
    const member = await run.anywhere('findMember', site, address).catch(async (error: unknown) => {
      // This host's own member may be the one that the quorum lacks.
      if (error instanceof Failure && (await run.on(node, 'holdsEtcdData', site)))
        await run.on(node, 'etcd', site, node);
      throw error;
    });
    if (!member) await run.on(node, 'retireMember', site, node);
    else if (member.name !== '' && !(await run.on(node, 'holdsEtcdData', site))) throw staleMember(node);
    await run.on(node, 'startMember', site, node, await run.anywhere('addLearner', site, address, name));
    await run.anywhere('promote', site, address);
  }

  return op.locks.holding('etcd', async () => {
    await startKubelet(op, site, node);
    await founded?.();
    await op.step(node, 'etcd/join', attempt);
  });
}

/** Undoes a join that ended with `error`, so that its learner, or an earlier operation's, blocks no other. */
export async function dropLearner(op: Operation, site: Site, spec: HostSpec, error: unknown): Promise<void> {
  if (site.settings.kubeadm.etcd.external || (error instanceof Failure && error.kind === 'held')) return;
  const { address } = spec;
  const node = op.hosts.get(address)?.node;
  const left = `${node?.name ?? address} may still be an etcd learner, which blocks other joins until \`slipway remove ${address}\`.`;
  await op.cleanUp(node ?? spec, 'etcd/drop-learner', left, async (run) => {
    // The host may be why the join failed. What stays on it is set aside when it next joins.
    if ((await run.anywhere('dropLearner', site, address)) && node)
      await run.on(node, 'retireMember', site, node).catch(() => undefined);
  });
}

function staleMember({ address }: Node): Failure {
  return new Failure('outdated', {
    name: 'StaleMember',
    host: address,
    reason: `etcd still has a member at ${address}, but the host has lost that member's data.`,
    remedy: 'Run `slipway apply` again: its plan asks to drop the member, so that the host can rejoin.',
  });
}

export function startControlPlane(op: Operation, site: Site, node: Node): Promise<void> {
  return op
    .on(node, 'control-plane')
    .controlPlane(site, node, ['kube-apiserver', 'kube-controller-manager', 'kube-scheduler']);
}
