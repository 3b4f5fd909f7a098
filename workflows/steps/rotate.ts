// The steps of a rotation.
import type { RotateParams } from '../../cluster/inputs.ts';
import { servingNode } from '../../cluster/kubelet-setting.ts';
import { skippedPhases } from '../../cluster/phases.ts';
import { Failure, refusal } from '../../cluster/problem.ts';
import type { ClusterRecord, Member } from '../../cluster/records.ts';
import { controlPlaneGroup, type Group, workerGroups } from '../../cluster/rollout.ts';
import {
  absenceOf,
  blocksRetiring,
  bundleOf,
  commandFor,
  hasReached,
  OUTSIDE_CLIENTS,
  type RotatedKey,
  type Rotation,
  type Stage,
  stageOfKey,
  STAGES,
  titlesOf,
  trustedAt,
} from '../../cluster/rotation.ts';
import { isControlPlane, type Site } from '../../cluster/site.ts';
import type { Node, Rollout } from '../../cluster/spec.ts';
import { listOf } from '../../cluster/words.ts';
import { spread } from '../runtime/batching.ts';
import { saveRecord } from '../runtime/claim.ts';
import { defineHostTask } from '../runtime/host-task.ts';
import { Operation, type Run } from '../runtime/operation.ts';
import { mayDisrupt } from '../runtime/turns.ts';
import { forgetApprovals } from './canary.ts';
import { hook, identify } from './change-host.ts';
import { rolling } from './rolling.ts';
import { applyObjects, certs, copyAuthorities, kubeconfig, kubeletCertificate, sealedCas } from './shared.ts';

type Rotating = Operation<RotateParams>;

/** What the cluster runs, so that a rotation applies none of the file's pending changes. */
const siteFor = (op: Operation) => op.site(op.record.applied);

function rotationOf({ record }: Operation): Rotation {
  if (!record.rotation) throw new Error('The record has no rotation.');
  return record.rotation;
}

const rotates = (op: Operation, key: RotatedKey) => rotationOf(op).keys.includes(key);

/** The members that answered the plan, and are neither held nor skipped. */
const nodesOf = (op: Operation) =>
  op.joinedNodes.filter(({ address, hold }) => hold === undefined && !op.skipped.has(address));

const serversOf = (op: Operation) => nodesOf(op).filter(isControlPlane);

/** Ends the operation unless all these members have had their turn. */
function assertPresent(op: Operation, counts: (member: Member) => boolean = () => true): void {
  const present = new Set(nodesOf(op).map(({ address }) => address));
  const absent = op.record.members.filter((member) => member.joined && counts(member) && !present.has(member.address));
  const problems = absent.map((member) => {
    const why = op.skipped.has(member.address) ? 'was skipped' : absenceOf(op.input.cluster, member);
    return blocksRetiring(member, why, rotationOf(op).keys);
  });
  if (problems.length > 0) throw new Failure('outdated', ...problems);
}

function saveRotation(op: Operation, rotation: Rotation): Promise<void> {
  const trusted = rotation.ca && rotation.keys.includes('ca') && trustedAt(stageOfKey(rotation, 'ca'), rotation.ca);
  return saveRecord(op, ({ ca }) => ({ rotation, ca: trusted ? bundleOf(trusted) : ca }));
}

export function standing(op: Operation): string[] {
  const { rotation } = op.record;
  if (!rotation) return [];
  return [
    `The rotation is at its stage ${rotation.stage}. The cluster works meanwhile, and \`${commandFor(rotation)}\` finishes it.`,
  ];
}

/** The keys are on every control-plane host before the record names them, so the loss of one host loses nothing. */
export async function makeKeys(op: Rotating): Promise<void> {
  const { id, keys, supplied, expired } = op.input;
  const site = siteFor(op);
  const [maker, ...others] = serversOf(op);
  if (!maker) throw new Error('No control-plane host has answered.');
  const begun = {
    id,
    keys,
    stage: 'trust',
    startedAt: op.status.progress.startedAt,
    ...(expired && { expired }),
  } as const;
  const make = async (run: Run) =>
    run.on(maker, 'createKeyring', site, begun, supplied && (await sealedCas(run, site, maker, supplied)));
  const rotation = { ...begun, ca: await op.step(maker, 'keys/create', make, 'decisive') };
  for (const node of others) {
    await op.step(node, 'keys/copy', async (run) => {
      const publicKey = await run.on(node, 'offerAuthoritiesKey');
      await run.on(
        node,
        'importAuthorities',
        await run.on(maker, 'exportAuthorities', { ...site, rotation }, publicKey),
      );
    });
  }
  await saveRotation(op, rotation);
}

/** Does the work of this stage if the record is at it, and then records the next. */
export async function inStage(op: Rotating, stage: Stage, work: () => Promise<void>): Promise<void> {
  if (op.record.rotation?.stage !== stage) return;
  assertPresent(op, isControlPlane);
  await work();
  assertPresent(op, hasReached(stage, 'move') && stage !== 'clear' ? needsEveryHost(op) : isControlPlane);
  const next = STAGES[STAGES.indexOf(stage) + 1];
  await op.status.safePoint();
  if (next) return saveRotation(op, { ...rotationOf(op), stage: next });
  await saveRecord(op, (record) => ({ rotation: undefined, rotatedAt: retired(record, rotationOf(op).keys) }));
}

const retired = ({ rotatedAt }: ClusterRecord, keys: RotatedKey[]) => ({
  ...rotatedAt,
  ...Object.fromEntries(keys.map((key) => [key, Date.now()])),
});

const touchesKubelets = (op: Operation) => rotates(op, 'ca') || rotates(op, 'service-account');

/** Only the API servers hold the key to Secrets. */
const needsEveryHost = (op: Operation) => (member: Member) => isControlPlane(member) || touchesKubelets(op);

const kubelet = defineHostTask('rotate', async (op, host, { site, rollout }: { site: Site; rollout?: Rollout }) => {
  const node = await identify(op, host);
  const phase = `${site.rotation?.stage ?? ''}/kubelet`;
  if (!(await op.on(node, `${phase}/check`).kubeletLags(site, node, rollout?.hooks.after !== undefined))) return;
  if (rollout) await hook(op, site, node, rollout, 'before');
  await kubeletCertificate(op, site, node, 0, 'committed');
  await op.on(node, phase, 'committed').rotateKubelet(site, node, rollout !== undefined);
  if (rollout) await hook(op, site, node, rollout, 'after');
});

/** Brings the hosts to the recorded stage by the rollout policy. Its canaries go ahead of the first stage only. */
export async function rollOut(op: Rotating): Promise<void> {
  const { cluster } = op.input;
  const site = siteFor(op);
  const { stage } = rotationOf(op);
  const policy = (group: Group) => (stage === 'trust' ? group : { ...group, rollout: { ...group.rollout, canary: 0 } });
  const lagging = new Set<Node>();
  await op.everywhere(serversOf(op), async (node) => {
    if (await op.on(node, `${stage}/check`).controlPlaneLags(site, node, cluster.rollout.hooks.after !== undefined))
      lagging.add(node);
  });
  const due = serversOf(op).filter((node) => lagging.has(node));
  await rolling(op, policy(controlPlaneGroup(cluster, due, cluster.rollout.canary)), async (host) => {
    const node = await identify(op, host);
    await hook(op, site, node, cluster.rollout, 'before');
    const change = (run: Run) =>
      copyAuthorities(run, site, node).then(() => run.on(node, 'rotateControlPlane', site, node));
    await op.step(node, `${stage}/control-plane`, change, 'committed');
    await hook(op, site, node, cluster.rollout, 'after');
  });
  assertPresent(op, isControlPlane);
  if (!touchesKubelets(op)) return;
  await publishCa(op);
  for (const group of [controlPlaneGroup(cluster, serversOf(op), 0), ...workerGroups(cluster, nodesOf(op))]) {
    await rolling(op, policy(group), kubelet({ site, rollout: group.rollout }));
  }
  if (stage === 'serve') await approveServing(op);
}

async function publishCa(op: Operation): Promise<void> {
  const site = siteFor(op);
  const skipped = skippedPhases({ only: [], skip: [], skippedInFile: site.settings.skipPhases });
  if (rotates(op, 'ca') && !skipped.includes('bootstrap-token')) await applyObjects(op, site, ['bootstrap-token']);
}

async function approveServing(op: Operation): Promise<void> {
  const site = siteFor(op);
  const asking = nodesOf(op).flatMap((node) => servingNode(site.settings, node) ?? []);
  if (!rotates(op, 'ca') || asking.length === 0) return;
  await op.anywhere(undefined, 'kubelet-serving').approveServing(
    site,
    asking,
    asking.map(({ name }) => name),
  );
}

/** Nothing trusts an expired CA, so no host is worth sparing, and no member gets a quorum until the others restart too. */
export async function replaceExpiredCas(op: Rotating): Promise<void> {
  await saveRotation(op, { ...rotationOf(op), expired: true });
  const site = siteFor(op);
  await op.everywhere(serversOf(op), async (node) => {
    const keepNames = true;
    await certs(op, site, node, 0, 'committed', keepNames);
    await kubeconfig(op, site, node, 0, 'committed');
  });
  await op.everywhere(serversOf(op), (node) => kubelet({ site }).run(op, node));
  await op.everywhere(serversOf(op), (node) =>
    op.on(node, 'restart/control-plane', 'committed').reloadControlPlane(site, node),
  );
  await spread(
    op,
    nodesOf(op).filter((node) => !isControlPlane(node)),
    kubelet({ site }),
  );
  await publishCa(op);
  await approveServing(op);
  await restartPods(op);
  op.status.progress.left.push(...(await dependantsOf(op)));
  await op.anywhere(undefined, 'forget-keys').forgetFormerKeys(site);
  const { expired, keys, ...rotation } = rotationOf(op);
  const rest = keys.filter((key) => key !== 'ca');
  await saveRecord(op, (record) => ({
    rotation: { ...rotation, ca: undefined, keys: rest, ...(rest.length === 0 && { stage: 'clear' }) },
    rotatedAt: retired(record, ['ca']),
  }));
}

export async function rewriteSecrets(op: Rotating): Promise<void> {
  if (!rotates(op, 'encryption-key')) return;
  const site = siteFor(op);
  await op.step(undefined, 'encryption/rewrite', async (run) => {
    const loaded = [];
    for (const node of serversOf(op)) loaded.push((await run.on(node, 'loadedEncryption', site, node)).key);
    const [key = '', other] = new Set(loaded);
    if (other) throw refusal('Encryption', 'The API servers write with different keys.', 'Cancel, and rotate again.');
    await run.anywhere('rewriteSecrets', site, key);
  });
}

export async function restartPods(op: Rotating): Promise<void> {
  if (!touchesKubelets(op)) return;
  const { cluster, restartPods: users } = op.input;
  const site = siteFor(op);
  await op.anywhere(undefined, 'publish').markPublished(site);
  if (!rotationOf(op).expired && (users || !rotationOf(op).moved)) await mayDisrupt(op, cluster.rollout.windows);
  const nodes = nodesOf(op).map(({ name }) => name);
  const seconds = cluster.rollout.drain.timeoutSeconds;
  await op.anywhere(undefined, 'restart/pods').restartFormerPods(site, { nodes, users, seconds });
}

function dependantsOf(op: Operation): Promise<string[]> {
  const names = op.record.members.map(({ name }) => name);
  return op.anywhere(undefined, 'dependants').formerKeysUsers(siteFor(op), names);
}

const stillMoved = defineHostTask('confirm', async (op, host, site: Site) => {
  const node = await identify(op, host);
  await op.step(node, 'confirm', async (run) => {
    if (!(await run.on(node, 'kubeletLags', site, node))) return;
    throw refusal('RotationBlocked', 'Its kubelet is not on the new keys.', 'Cancel, and rotate again.');
  });
});

/** Days may pass, so every host must answer once more afterwards. */
export async function awaitApproval(op: Rotating): Promise<void> {
  const { status } = op;
  const approved = rotationOf(op).moved && status.approvedAhead;
  assertPresent(op, needsEveryHost(op));
  await saveRotation(op, { ...rotationOf(op), moved: true });
  const dependants = await dependantsOf(op);
  const outsiders = rotates(op, 'ca') ? [OUTSIDE_CLIENTS] : [];
  status.leaves = () => [...dependants, ...outsiders, ...standing(op)];
  const given = status.approvals;
  const reason = `The cluster has moved to the new keys, and accepts the former too. Approving ends that, for ${titlesOf(rotationOf(op).keys)}.`;
  await status.waitFor({ for: 'approval', reason }, () => approved === true || status.approvals > given);
  status.leaves = () => standing(op);
  if (touchesKubelets(op)) await spread(op, nodesOf(op), stillMoved(siteFor(op)));
}

export async function purgeFormerKeys(op: Rotating): Promise<void> {
  const site = siteFor(op);
  await op.anywhere(undefined, 'forget-keys').forgetFormerKeys(site);
  if (!rotates(op, 'encryption-key')) return;
  for (const node of serversOf(op)) {
    await op.on(node, 'etcd/snapshots').dropUpgradeSnapshots();
    if (site.settings.kubeadm.etcd.external) continue;
    await mayDisrupt(op, op.input.cluster.rollout.windows);
    // A member finishes a compaction at once only if it is the one that was asked.
    await op.step(node, 'etcd/defrag', (run) => run.after('compactEtcd', site).on(node, 'defragmentEtcd', site, node));
  }
  if (site.settings.kubeadm.etcd.external)
    op.status.progress.left.push(
      'The external etcd holds former revisions of Secrets until you compact and defragment it.',
    );
}

export async function deleteKeyrings(op: Rotating): Promise<void> {
  const site = siteFor(op);
  await op.everywhere(serversOf(op), async (node) => {
    const aside = await op.on(node, 'keys/delete').forgetKeyring(site);
    if (aside.length > 0)
      op.status.progress.left.push(
        `${node.name} keeps former keys or data that a restore set aside. Delete them once you can spare them: ${listOf(aside)}.`,
      );
  });
  await forgetApprovals(op);
  await op.anywhere(undefined, 'verify').verify(
    site,
    nodesOf(op).map(({ name }) => name),
  );
  op.status.progress.left.push('Earlier backups bring the former keys back. Take a new one.');
}
