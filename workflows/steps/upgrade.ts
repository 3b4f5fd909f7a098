// One upgrade, by at most one minor.
import { kubeletSkew } from '../../cluster/gates/skew.ts';
import { Failure } from '../../cluster/problem.ts';
import { isControlPlane, type Site } from '../../cluster/site.ts';
import type { HostSpec } from '../../cluster/spec.ts';
import { isTried } from '../../cluster/trial.ts';
import { atLeast, minorOf } from '../../cluster/versions.ts';
import { spread } from '../runtime/batching.ts';
import { saveRecord } from '../runtime/claim.ts';
import { defineHostTask } from '../runtime/host-task.ts';
import { Skipped } from '../runtime/status.ts';
import { mayDisrupt } from '../runtime/turns.ts';
import { identify } from './change-host.ts';
import { passEtcdStopover } from './etcd-stopover.ts';
import { rollClusterWide, rollControlPlane, rollWorkers } from './reconfigure.ts';
import { applyObjects } from './shared.ts';
import { assertTrialPassed, awaitEndOfTrial, beginTrial, isOnTrial } from './trial.ts';
import type { Applying, Work } from './work.ts';

const stage = defineHostTask('stage', async (op, host, { site, due }: { site: Site; due: boolean }) => {
  const node = await identify(op, host);
  if (due) await op.on(node, 'stage').stage(site, node);
});

export async function upgrade(op: Applying, work: Work, version: string): Promise<void> {
  const site = op.site({ ...op.input.cluster.settings, version });
  const hosts = [...work.members, ...work.newcomers.filter((host) => isControlPlane(host) || work.workersJoinFirst)];
  if (isTried(op.input.cluster.rollout.trial, op.record.started, version)) {
    if (!isOnTrial(op, version)) {
      await getReady(op, work, site, hosts);
      await beginTrial(op, version, hosts);
      assertNoneSkipped(op);
    }
    await awaitEndOfTrial(op, version);
    await assertTrialPassed(op, hosts);
  }
  await getReady(op, work, site, hosts);
  await passEtcdStopover(op, work, site, hosts);
  assertNoneSkipped(op);
  // An adopted cluster lacks the binding that the API server's new certificate needs to reach kubelets.
  if (atLeast(version, '1.35') && work.allows('bootstrap-token'))
    await applyObjects(op, op.site(), ['bootstrap-token']);
  await passPointOfNoReturn(op, site);
  await rollControlPlane(op, work, site, hosts);
  assertNoneSkipped(op);
  await rollClusterWide(op, work, site, hosts);
  await rollWorkers(op, work, site, hosts);
}

/** Nothing stops for it. */
async function getReady(op: Applying, work: Work, site: Site, hosts: HostSpec[]): Promise<void> {
  const staging = stage((host) => ({ site, due: work.needs(host, 'kubelet-start') }));
  await spread(op, hosts, staging);
  assertNoneSkipped(op);
  await mayDisrupt(op, op.input.cluster.rollout.windows);
  await check(op, site);
}

/** No kubelet may get ahead of an API server, so an upgrade cannot go on without a control-plane host. */
function assertNoneSkipped(op: Applying): void {
  if (!op.input.cluster.hosts.some((host) => isControlPlane(host) && op.skipped.has(host.address))) return;
  op.status.progress.left.push(
    'The upgrade stopped, because it needs every control-plane host. Repair or remove the skipped one.',
  );
  throw new Skipped();
}

function check(op: Applying, site: Site): Promise<void> {
  return op.step(undefined, 'upgrade/check', async (run) => {
    await run.anywhere('assertEtcdHealthy', site);
    const noPods = await run.anywhere('podCreationProblems', site);
    if (noPods.length > 0) throw new Failure('refused', ...noPods);
    const kubelets = (await run.anywhere('listNodes', site)).map(({ name, version, addresses }) => ({
      name,
      version,
      host: addresses[0] ?? name,
    }));
    const skew = kubeletSkew(site.settings.version, kubelets);
    if (skew.verdict !== 'go') throw new Failure('refused', skew);
  });
}

/** An upgrade that is taken up again keeps its first snapshot, the only one that the old version can read. */
async function passPointOfNoReturn(op: Applying, site: Site): Promise<void> {
  const to = site.settings.version;
  const { upgrade: begun, started: from } = op.record;
  const resumed = begun !== undefined && minorOf(begun.to) === minorOf(to);
  const snapshot = resumed
    ? begun.snapshot
    : await op.anywhere(undefined, 'upgrade/snapshot').snapshotEtcd(site, op.record, to);
  await op.status.safePoint();
  await saveRecord(op, () => ({
    started: to,
    trial: undefined,
    upgrade: resumed ? { ...begun, to } : { from, to, startedAt: Date.now(), snapshot },
  }));
}
