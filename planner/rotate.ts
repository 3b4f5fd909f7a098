// What `certs rotate` would do: begin a rotation, or finish the one that the record has.
import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { readSuppliedCas } from '../activities/pki/supplied.ts';
import type { RotateParams } from '../cluster/inputs.ts';
import type { RotationOptions } from '../cluster/intent.ts';
import { membersOf } from '../cluster/members.ts';
import { refusal } from '../cluster/problem.ts';
import { type ClusterRecord, type Member, recordHoldersOf } from '../cluster/records.ts';
import {
  absenceOf,
  blocksRetiring,
  certificatesIn,
  commandFor,
  hasReached,
  ROTATED_KEYS,
  type RotatedKey,
  rotationTarget,
  type Stage,
  STAGES,
  titlesOf,
} from '../cluster/rotation.ts';
import { isControlPlane } from '../cluster/site.ts';
import { trialSentence } from '../cluster/trial.ts';
import { basisOf, runningSite } from '../inspect/survey.ts';
import { hashOfCa } from '../render/pki/x509.ts';
import { type Draft, type Planning, refuseIfAny, settledRecord } from './draft.ts';

function keysFor(options: RotationOptions, { rotation, applied }: ClusterRecord): RotatedKey[] {
  const key = rotationTarget(options.key);
  if (rotation) {
    // With an expired CA replaced, `ca` finishes what is left of that rotation.
    if (key === 'all' || rotation.keys.every((each) => each === key)) return rotation.keys;
    const reason = `A rotation of ${titlesOf(rotation.keys)} has not finished.`;
    throw refusal('Rotation', reason, `Finish it first, with \`${commandFor(rotation)}\`.`);
  }
  if (key === 'all') return ROTATED_KEYS.filter((each) => each !== 'encryption-key' || applied.encryptSecrets);
  if (key !== 'encryption-key' || applied.encryptSecrets) return [key];
  throw refusal(
    'Rotation',
    "Slipway does not encrypt this cluster's Secrets.",
    'Set `encryptSecrets: true`, and apply.',
  );
}

async function suppliedFor(from: string | undefined, keys: RotatedKey[], { rotation, applied, ca }: ClusterRecord) {
  if (from === undefined) return undefined;
  if (!keys.includes('ca')) throw refusal('Rotation', '--from gives CAs, and none is rotated.', 'Rotate ca or all.');
  // Once the hosts have them, the folder may be gone, or on another machine.
  if (rotation && !existsSync(from)) return undefined;
  const found = await readSuppliedCas(resolve(from), applied);
  if (rotation?.ca && hashOfCa(rotation.ca.next) !== hashOfCa(found.ca))
    throw refusal(
      'Rotation',
      'A rotation to another CA has not finished.',
      `Finish it first, with \`${commandFor(rotation)}\`.`,
    );
  if (!rotation && certificatesIn(ca).some((pem) => hashOfCa(pem) === hashOfCa(found.ca)))
    throw refusal('SuppliedCa', `The cluster has the key of the CA in ${from} already.`, 'Give a CA with a new key.');
  return found;
}

function stepsOf(keys: RotatedKey[], { restartPods }: RotationOptions): Record<Stage, string[]> {
  const [ca, account, secrets] = ROTATED_KEYS.map((key) => keys.includes(key));
  const pods = restartPods ? 'every pod that started before, within its disruption budget' : 'kube-proxy and CoreDNS';
  return {
    trust: [
      `make the new keys and trust both: restart the control plane${ca ? ' and the kubelets' : ''}, host by host`,
    ],
    move: [
      `move to the new keys: restart the control plane${ca || account ? `, the kubelets, and ${pods}` : ''}`,
      ...(secrets ? ['rewrite every Secret'] : []),
      'show what still depends on the former keys, and wait for `slipway approve`',
    ],
    serve: ca ? ['serve with certificates of the new CAs: restart etcd and the API servers'] : [],
    retire: [
      `stop trusting the former keys: restart the control plane${ca ? ' and the kubelets' : ''}`,
      ...(secrets ? ['compact and defragment etcd, and delete the snapshots that upgrades left on the hosts'] : []),
    ],
    clear: ['delete the former keys'],
  };
}

export async function draftRotation(planning: Planning, options: RotationOptions): Promise<Draft<RotateParams>> {
  const { cluster, read } = planning;
  const survey = await planning.survey();
  const record = settledRecord(cluster, survey);
  const { rotation } = record;
  const keys = keysFor(options, record);
  const site = runningSite(cluster, survey);
  const known = membersOf(cluster, survey);
  const present = known.filter(({ node, member }) => member.joined && node.hold === undefined).map(({ node }) => node);
  const [server] = present.filter(isControlPlane);
  const lapsed = server && rotation?.stage !== 'clear' ? await read(server, 'expiredAuthorities', site) : [];
  // The control plane does not depend on the front proxy's.
  const expired = lapsed.some((name) => name !== 'front-proxy-ca');
  if (expired && !keys.includes('ca') && !rotation)
    throw refusal('Rotation', 'A CA has expired.', 'Replace it first, with `slipway certs rotate ca`.');
  if (record.trial && !expired && !rotation)
    throw refusal(
      'Rotation',
      trialSentence(record.started, record.trial),
      'Finish the upgrade, or run `slipway rollback`, first.',
    );
  if (record.upgrade && !expired && !rotation)
    throw refusal('Rotation', `The upgrade to ${record.upgrade.to} has not finished.`, 'Run `slipway apply` first.');
  const absent = record.members.filter(
    ({ joined, address }) => joined && !present.some((node) => node.address === address),
  );
  const blocking = (members: Member[]) =>
    members.map((member) => blocksRetiring(member, absenceOf(cluster, member), keys));
  refuseIfAny(blocking(absent.filter(isControlPlane)));
  const found = await suppliedFor(options.from, keys, record);
  const ahead = expired ? keys.filter((key) => key !== 'ca') : keys;
  const steps = stepsOf(ahead, options);
  const summary = [
    `${rotation ? 'Go on rotating' : 'Rotate'} ${titlesOf(keys)} of ${cluster.name}.`,
    ...(found?.lines ?? []),
    ...(expired
      ? [
          '  A CA has expired, so all the CAs are replaced at once, with no approval: every host restarts together,',
          '  and every kubeconfig and every pod that trusts the former CAs stops working',
        ]
      : []),
    ...(ahead.length > 0 ? STAGES.filter((stage) => hasReached(stage, rotation?.stage ?? 'trust')) : []).flatMap(
      (stage) => steps[stage].map((line) => `  ${line}`),
    ),
  ];
  const warnings = keys.every((key) => key === 'encryption-key') ? [] : blocking(absent);
  if (expired)
    for (const warning of warnings)
      Object.assign(warning, {
        reason: 'It is left out, and keeps the expired CA.',
        remedy: 'Bring it in, and run `slipway apply`.',
      });
  if (recordHoldersOf(record, []).length < (record.applied.kubeadm.etcd.external ? 2 : 3) && !expired) {
    const reason = 'With so few control-plane hosts, the API is down during each restart.';
    warnings.push({ name: 'Outage', reason, remedy: 'Workloads keep running. Three control-plane hosts avoid this.' });
  }
  const { key, restartPods = false } = options;
  return {
    kind: 'rotateKeys',
    detail: [key, restartPods, found?.supplied.digest ?? null],
    summary,
    warnings,
    empty: false,
    invoked: { command: 'rotate', options: { key, restartPods, ...(found && { from: found.supplied.folder }) } },
    params: {
      cluster,
      basis: basisOf(survey, known),
      keys,
      supplied: found?.supplied,
      restartPods,
      expired: expired && keys.includes('ca'),
    },
  };
}
