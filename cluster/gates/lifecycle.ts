// Whether the file may be applied to the cluster as it was found. Each function gives the reasons why not.
import { absentFromEncryption, whyNotChangeEncryption } from '../encryption.ts';
import { etcdPrefixOf } from '../etcd.ts';
import { canonical } from '../json.ts';
import { type Change } from '../plan.ts';
import { SILENCE_REMEDY, type Problem, type Verdict } from '../problem.ts';
import { type ClusterRecord, isMajority, recordHoldersOf } from '../records.ts';
import { isControlPlane } from '../site.ts';
import type { Settings } from '../spec.ts';
import type { HostObservation, Survey } from '../survey.ts';
import { etcdVersionOf } from '../versions.ts';
import { etcdStep, neverBackwards, etcdStopover } from './skew.ts';

export const objection = (verdict: Verdict): Problem[] => {
  if (verdict.verdict === 'go') return [];
  const { verdict: _, ...problem } = verdict;
  return [problem];
};

const controlPlaneOf = ({ hosts }: Survey) => hosts.filter(({ spec }) => isControlPlane(spec));

export function leftOutOfCreation(host: string): Problem {
  const reason = 'A cluster is created on all its control-plane hosts, and this one is held or outside --limit.';
  return { name: 'ControlPlaneLeftOut', host, reason, remedy: 'Include it, or take it out of the file.' };
}

export function externalCa(certificate: string): Problem {
  return {
    name: 'ExternalCA',
    reason: `${certificate} is there without its key, and Slipway cannot work with an external CA.`,
    remedy: `Put the key at ${certificate.replace(/crt$/, 'key')}; an intermediate CA will do. For a new cluster, move the certificate away to have a CA made.`,
  };
}

/** Unknown is not absent: a control-plane host that is silent may hold a cluster. */
export function whyNotCreate(survey: Survey, leftOut: (host: HostObservation) => boolean): Problem[] {
  const { record, hosts } = survey;
  const silent = controlPlaneOf(survey).filter(({ seen }) => !seen);
  if (silent.length > 0) return silent.flatMap(({ problems }) => problems);
  const problems = controlPlaneOf(survey).flatMap((host): Problem[] => {
    const { spec, seen } = host;
    if (leftOut(host)) return [leftOutOfCreation(spec.address)];
    if (!seen?.etcdData || spec.address === record?.seed) return [];
    const remedy =
      "If it is this cluster's, use `slipway restore` or `slipway reset`. Slipway never deletes another install's data.";
    return [{ name: 'EtcdData', host: spec.address, reason: 'It has etcd data, so a cluster has run here.', remedy }];
  });
  const orphan = hosts.find(({ seen }) => seen?.record && !record);
  if (orphan) {
    problems.push({
      name: 'ControlPlaneLost',
      host: orphan.spec.address,
      reason: 'It belongs to a cluster of which no control-plane host in the file has a record.',
      remedy:
        'List its control-plane hosts, bring the cluster back with `slipway restore`, or start afresh with `slipway reset`.',
    });
  }
  if (record && !controlPlaneOf(survey).some(({ spec }) => spec.address === record.seed)) {
    const reason = `The cluster's creation began on ${record.seed}, which the file no longer lists as a control-plane host.`;
    problems.push({ name: 'SeedGone', reason, remedy: 'List it again, or start afresh with `slipway reset`.' });
  }
  return problems;
}

/** The record can be trusted, and a claim taken, only with a majority. */
export function whyNoMajority(survey: Survey): Problem[] {
  const keepers = recordHoldersOf(
    survey.record,
    controlPlaneOf(survey).map(({ spec }) => spec.address),
  );
  const answered = survey.hosts.filter(({ seen }) => seen).map(({ spec }) => spec.address);
  if (isMajority(answered, keepers)) return [];
  const silent = keepers.filter((address) => !answered.includes(address));
  const causes = survey.hosts.filter(({ spec }) => silent.includes(spec.address)).flatMap(({ problems }) => problems);
  if (keepers.length === 1 && causes.length > 0) return causes;
  return [
    ...causes,
    {
      name: 'Majority',
      reason: `A majority of the ${keepers.length} control-plane hosts is needed, and these are silent or not in the file: ${silent.join(', ')}.`,
      remedy: SILENCE_REMEDY,
      unknown: true,
    },
  ];
}

const FIXED: Record<string, (settings: Settings) => unknown> = {
  'networking.podSubnet': ({ kubeadm }) => kubeadm.networking.podSubnet,
  'networking.serviceSubnet': ({ kubeadm }) => kubeadm.networking.serviceSubnet,
  'networking.dnsDomain': ({ kubeadm }) => kubeadm.networking.dnsDomain,
  certificatesDir: ({ kubeadm }) => kubeadm.certificatesDir,
  etcd: ({ kubeadm }) => (kubeadm.etcd.external ? 'external' : 'local'),
  'etcd.local.dataDir': ({ kubeadm }) => kubeadm.etcd.local.dataDir,
  'etcd-prefix': etcdPrefixOf,
  network: ({ network }) => network,
};

export function changedFixedSettings(applied: Settings, wanted: Settings): Problem[] {
  const changed = Object.entries(FIXED).flatMap(([field, valueOf]) => {
    const [before, after] = [applied, wanted].map((settings) => canonical(valueOf(settings) ?? ''));
    const reason = `${field} is ${before} on the cluster and cannot change, but the file says ${after}.`;
    // Nodes that have no pod range yet can be given one.
    const added = field === 'networking.podSubnet' && !valueOf(applied);
    return before === after || added ? [] : [{ name: 'FixedSetting', reason, remedy: 'Put the former value back.' }];
  });
  return [...changed, ...whyNotChangeEncryption(applied, wanted)];
}

/** A host that is left out might hold a key already, and could not read what the others write. */
function whyNotEncrypt({ hosts }: Survey, { members }: ClusterRecord): Problem[] {
  const present = hosts.filter(({ spec, seen }) => seen && spec.hold === undefined).map(({ spec }) => spec.address);
  return members
    .filter((member) => isControlPlane(member) && !present.includes(member.address))
    .map(absentFromEncryption);
}

export function whyNotChange(survey: Survey, record: ClusterRecord, wanted: Settings): Problem[] {
  if (record.stage === 'restoring') {
    return [
      {
        name: 'Restoring',
        reason: 'A restore was begun and has not finished.',
        remedy: 'Run `slipway restore` again.',
      },
    ];
  }
  const dataLost =
    !record.applied.kubeadm.etcd.external &&
    recordHoldersOf(record, []).every((address) => survey.hosts.some(({ spec }) => spec.address === address)) &&
    controlPlaneOf(survey).every(({ seen }) => seen && !seen.etcdData);
  const lost = {
    name: 'EtcdDataLost',
    reason: "No control-plane host has etcd's data any more, and Slipway never starts an empty cluster in its place.",
    remedy: 'Bring the cluster back with `slipway restore`, or start afresh with `slipway reset`.',
  };
  const running = controlPlaneOf(survey)
    .filter(({ spec }) => record.members.some(({ address, joined }) => joined && address === spec.address))
    .map(({ seen }) => seen?.apiServerVersion);
  const fixed = changedFixedSettings(record.applied, wanted);
  return [
    ...whyNoMajority(survey),
    ...fixed,
    ...(wanted.encryptSecrets && !record.applied.encryptSecrets ? whyNotEncrypt(survey, record) : []),
    ...(dataLost && fixed.length === 0 ? [lost] : []),
    ...[record.started, ...(record.trial ? [] : running)]
      .flatMap((version) => objection(neverBackwards(version, wanted.version)))
      .slice(0, 1),
  ];
}

/** etcd's way from what it runs, through each of these settings in turn. */
export function etcdPath(applied: Settings, stops: Settings[]): { errors: Problem[]; stopovers: Change[] } {
  if (applied.kubeadm.etcd.external) return { errors: [], stopovers: [] };
  const steps = stops.map((stop, index) => [etcdVersionOf(stops[index - 1] ?? applied), etcdVersionOf(stop)] as const);
  return {
    errors: steps.flatMap((step) => objection(etcdStep(...step))),
    stopovers: steps.flatMap(([from, to]): Change[] => {
      const release = etcdStopover(from, to);
      const reason = `passes through ${release} on its way from ${from} to ${to}, one member at a time, as etcd asks`;
      return release === undefined ? [] : [{ phase: 'etcd/local', what: 'etcd', reason }];
    }),
  };
}
