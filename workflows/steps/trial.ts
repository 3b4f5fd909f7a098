// The trial of a new minor, ahead of an upgrade's point of no return.
import { Failure } from '../../cluster/problem.ts';
import { controlPlaneGroup } from '../../cluster/rollout.ts';
import { isControlPlane } from '../../cluster/site.ts';
import type { HostSpec } from '../../cluster/spec.ts';
import { EMULATORS, trialSentence } from '../../cluster/trial.ts';
import { saveRecord } from '../runtime/claim.ts';
import type { Operation } from '../runtime/operation.ts';
import { hook, identify } from './change-host.ts';
import { rolling } from './rolling.ts';
import type { Applying } from './work.ts';

/** Gives the host the binaries that the record names: the trial's, or after it is given up the former ones. */
export async function swapBinaries(op: Operation, host: HostSpec): Promise<void> {
  const node = await identify(op, host);
  const site = op.site(op.record.applied);
  const { rollout } = op.input.cluster;
  await op.on(node, 'stage').stageImages(op.site(), node);
  await hook(op, site, node, rollout, 'before');
  await op.on(node, 'control-plane', 'committed').controlPlane(site, node, EMULATORS);
  await hook(op, site, node, rollout, 'after');
}

export function isOnTrial({ record: { trial } }: Operation, version: string): boolean {
  return trial?.to === version && trial.since !== undefined && !trial.rollingBack;
}

export async function beginTrial(op: Applying, version: string, hosts: HostSpec[]): Promise<void> {
  const { cluster } = op.input;
  await saveRecord(op, () => ({ trial: { to: version } }));
  const group = controlPlaneGroup(cluster, hosts.filter(isControlPlane), cluster.rollout.canary);
  await rolling(op, group, (host) => swapBinaries(op, host));
  // It was meant for a canary.
  op.status.approvedAhead = false;
}

/** The time counts from the record, so an operation that takes the trial up does not begin it again. */
export async function awaitEndOfTrial(op: Applying, to: string): Promise<void> {
  const { status, input } = op;
  const lasts = input.cluster.rollout.trial;
  const since = op.record.trial?.since ?? Date.now();
  const until = typeof lasts === 'number' ? since + lasts * 1000 : undefined;
  const trial = { to, since, until };
  await saveRecord(op, () => ({ trial }));
  const [given, approved] = [status.approvals, status.approvedAhead];
  status.approvedAhead = false;
  const waiting = { for: 'approval', reason: trialSentence(op.record.started, trial), until, trial: true } as const;
  // In a fleet the rollout ends the wait, so that no more clusters commit at once than its wave allows.
  await status.waitFor(waiting, () => approved || status.approvals > given, input.rollout === undefined);
}

/** Parks, and so alerts, while anything is down. */
export function assertTrialPassed(op: Applying, hosts: HostSpec[]): Promise<void> {
  const site = op.site(op.record.applied);
  const nodes = hosts.flatMap(({ address }) => (op.skipped.has(address) ? [] : (op.hosts.get(address)?.node ?? [])));
  return op.step(undefined, 'trial/check', async (run) => {
    const troubles: [host: string | undefined, what: string][] = [];
    for (const node of nodes.filter(isControlPlane))
      for (const what of await run.on(node, 'componentsDown', site, node)) troubles.push([node.address, what]);
    const counted = new Set(hosts.map(({ address }) => address).filter((address) => !op.skipped.has(address)));
    for (const { name, ready, addresses } of await run.anywhere('listNodes', site)) {
      const host = addresses.find((address) => counted.has(address));
      if (host !== undefined && !ready) troubles.push([host, `Node ${name} is not Ready`]);
    }
    const [first, ...others] = troubles.slice(0, 10).map(([host, what]) => ({
      name: 'Trial',
      host,
      reason: `The trial is over and does not commit. ${what}`,
      remedy: 'Mend it, or take the new minor back with `slipway rollback`.',
    }));
    if (first) throw new Failure('transient', first, ...others);
  });
}
