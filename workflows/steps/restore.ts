// The steps of a restore.
import type { BackupRef, RestoreParams } from '../../cluster/inputs.ts';
import { type Phase, phasesIn, skippedPhases } from '../../cluster/phases.ts';
import { type ClusterRecord, withMembers } from '../../cluster/records.ts';
import { isControlPlane, type Site } from '../../cluster/site.ts';
import type { Node } from '../../cluster/spec.ts';
import { restoreImageOf } from '../../cluster/versions.ts';
import { spread } from '../runtime/batching.ts';
import { saveRecord } from '../runtime/claim.ts';
import { defineHostTask } from '../runtime/host-task.ts';
import type { Operation } from '../runtime/operation.ts';
import { Skipped } from '../runtime/status.ts';
import { endpoint } from './endpoint.ts';
import { firstFiles, sendFiles } from './files.ts';
import { dropLearner, joinEtcd, startControlPlane } from './join-control-plane.ts';
import { arrive, credentials, enlist, markJoined, startKubelet } from './join-steps.ts';
import { prepare as prepareHost } from './prepare.ts';
import { routesDigest } from './routes.ts';
import { applyObjects, kubeletCertificate } from './shared.ts';

type Restoring = Operation<RestoreParams>;

function allows({ settings }: Site, phase: Phase): boolean {
  return !skippedPhases({ only: [], skip: [], skippedInFile: settings.skipPhases }).includes(phase);
}

/** For work that no host may miss: an old member that ran on would serve the old data beside the restored. */
export async function onAll(op: Restoring, nodes: Node[], work: (node: Node) => Promise<void>): Promise<void> {
  await op.everywhere(nodes, work);
  if (op.skipped.size === 0) return;
  op.status.progress.left.push(
    'The restore stopped at the skipped host. Repair it, or shut it down and take it out of the file.',
  );
  throw new Skipped();
}

/** For a host that holds nothing of the cluster. */
async function preflight(
  op: Operation,
  site: Site,
  node: Node,
  { id, name }: ClusterRecord,
  ignore: string[],
): Promise<void> {
  const expected = { cluster: { id, name }, member: op.hosts.get(node.address)?.member, ignore };
  const { firewalled } = op.input.basis;
  await op.on(node, 'preflight').preflight({ ...site, firewalled }, node, expected);
}

/** The trail is never rolled back: the backup's entries join those that the hosts have kept. The next entry spreads them. */
export async function restoreTrail(op: Restoring, node: Node): Promise<void> {
  await op.on(node, 'history').restoreTrail(op.input.cluster.name, op.input.backup);
}

/** All that can fail while the present control plane is still untouched. */
export async function prepare(op: Restoring, site: Site, node: Node): Promise<void> {
  const { fresh, record, ignorePreflightErrors } = op.input;
  if (fresh.includes(node.address)) await preflight(op, site, node, record, ignorePreflightErrors);
  await sendFiles(op, site, node, op.input.backup);
  await prepareHost(op, site, node);
  await op.on(node, 'stage').stage(site, node, [restoreImageOf(site.settings)]);
  // A host that unpacks the snapshot holds it twice for a while.
  const bytes = op.input.snapshotBytes * (node.address === op.input.record.seed ? 2 : 1);
  await op.on(node, 'etcd/room').assertRestoreRoom(site, bytes);
}

/** On the first host whose control plane works. Where none does, a failure later costs no more. */
export async function trySnapshot(op: Restoring, site: Site, servers: Node[]): Promise<void> {
  const { backup, bump, fresh } = op.input;
  for (const node of servers.filter(({ address, queue }) => queue === undefined && !fresh.includes(address))) {
    if (await op.on(node, 'etcd/try', 'committed').trySnapshot(site, node, backup, bump)) return;
  }
}

export async function recordRestoring(op: Restoring): Promise<void> {
  await op.status.safePoint();
  await saveRecord(op, () => ({ stage: 'restoring', unapproved: undefined }), op.input.record);
  op.status.leaves = () => ['The control plane is not whole, and `apply` refuses it. `slipway restore` finishes that.'];
}

export function stop(op: Restoring, site: Site, node: Node): Promise<void> {
  const { id, name } = op.record;
  return op.step(
    node,
    'stop',
    async (run) => {
      await run.on(node, 'enroll', site, node, { id, name });
      await run.on(node, 'stopControlPlane', site, node, op.input.authorities);
      if (site.settings.files) await run.on(node, 'plainFiles', site, node);
      if (op.input.withFiles.includes(node.address)) await run.on(node, 'restoreFlagFiles', op.input.backup);
    },
    'begun',
  );
}

export async function startFromBackup(op: Restoring, site: Site, node: Node): Promise<void> {
  const { backup, bump } = op.input;
  await endpoint(op, site, node);
  await op.on(node, 'certs/ca').restoreAuthorities(site, backup);
  await credentials(op, site, node);
  await startKubelet(op, site, node);
  await op.on(node, 'etcd/restore').restoreSnapshot(site, node, backup, bump);
  await op.on(node, 'etcd/local').etcd(site, node);
  await op.on(node, 'etcd/alarms').clearAlarms(site);
  await startControlPlane(op, site, node);
}

export function applyClusterObjects(op: Restoring, site: Site): Promise<void> {
  const phases = phasesIn('config', 'addon').filter((phase) => allows(site, phase));
  return applyObjects(op, site, phases);
}

const OTHER_KUBELET = 'KubeletVersion';

interface CatchUp {
  site: Site;
  backup: BackupRef;
  /** Only for a host that needs the preflight checks. */
  ignore?: string[];
  /** Of the restored cluster's routes. */
  digest?: string;
}

/** Rejoins a worker that was wiped, and reconnects any other, unless its kubelet is left for `apply`. */
const catchUp = defineHostTask('catch-up', async (op, host, { site, backup, ignore, digest }: CatchUp) => {
  const known = op.hosts.get(host.address);
  if (!known) return;
  const {
    node,
    member: { joined },
  } = known;
  if (ignore) await preflight(op, site, node, op.record, ignore);
  await (joined ? firstFiles(op, site, node, backup) : enlist(op, site, node, true, backup));
  await kubeletCertificate(op, site, node);
  if (!joined) await startKubelet(op, site, node);
  else if (!(await op.on(node, 'restart/kubelet').reconnectKubelet(site, node))) {
    op.status.progress.warnings.push({
      name: OTHER_KUBELET,
      host: node.address,
      reason: `The kubelet on ${node.name} is not ${site.settings.version}, the version of the restored control plane.`,
      remedy: "Run `slipway apply` next: it brings both to the file's version, with a drain where that needs one.",
    });
    return;
  }
  await finishJoin(op, site, node, digest);
});

/** Gives the names of the nodes that work again. */
export async function rejoinHosts(op: Restoring, site: Site): Promise<string[]> {
  const working: Node[] = [];
  const { backup, fresh, ignorePreflightErrors } = op.input;
  const workers = op.nodes.filter((node) => !isControlPlane(node));
  const caughtUp = new Set<string>();
  const digest = await routesDigest(op, site);
  const catchingUp = catchUp(
    ({ address }) => ({ site, backup, digest, ignore: fresh.includes(address) ? ignorePreflightErrors : undefined }),
    ({ address }) => caughtUp.add(address),
  );
  const controlPlane = op.everywhere(op.nodes.filter(isControlPlane), async (node) => {
    if (node.address !== op.input.record.seed) await joinControlPlane(op, site, node);
    working.push(await finishJoin(op, site, node));
  });
  await op.together([controlPlane.then(() => recordRunning(op)), spread(op, workers, catchingUp)]);
  await recordRunning(op);
  for (const { name, host = '' } of op.status.progress.warnings) if (name === OTHER_KUBELET) caughtUp.delete(host);
  return [...working, ...workers.filter(({ address }) => caughtUp.has(address))].map(({ name }) => name);
}

async function joinControlPlane(op: Restoring, site: Site, node: Node): Promise<void> {
  await endpoint(op, site, node);
  await credentials(op, site, node);
  await joinEtcd(op, site, node).catch(async (error: unknown) => {
    await dropLearner(op, site, node, error);
    throw error;
  });
  await startControlPlane(op, site, node);
}

async function finishJoin(op: Operation, site: Site, node: Node, digest?: string): Promise<Node> {
  await arrive(op, site, node, allows(site, 'mark-control-plane'), { digest });
  await markJoined(op, site, node);
  return node;
}

/** From here on `apply` can do what is left, so a worker that is parked holds up no repair. */
async function recordRunning(op: Restoring): Promise<void> {
  const members = [...op.hosts.values()].map(({ member }) => member);
  await saveRecord(op, (record) => ({ stage: 'running', members: withMembers(record.members, members) }));
  op.status.leaves = () => ['The control plane is restored. `slipway apply` finishes the hosts that are left.'];
}
