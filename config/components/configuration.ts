// Settings of the kubelet and kube-proxy that are well formed, and that their own validation rejects or they ignore.
import { parseDuration } from '../../cluster/duration.ts';
import { isOff, itemsOf } from '../../cluster/flag-values.ts';
import { type Json, type JsonObject, mapIn } from '../../cluster/json.ts';
import { isCidr } from '../../cluster/net.ts';
import type { Argument } from '../../cluster/spec.ts';
import { gateObjections, objectIf, type Objection } from './flags.ts';

/** The first minor that reads each field. An older kubelet logs it, and goes on. */
export const KUBELET_FIELDS_SINCE: Record<string, number> = {
  crashLoopBackOff: 32,
  singleProcessOOMKill: 32,
  imagePullCredentialsVerificationPolicy: 33,
  mergeDefaultEvictionSettings: 33,
  preloadedImagesVerificationAllowlist: 33,
  userNamespaces: 33,
  memoryReservationPolicy: 36,
  tlsCurvePreferences: 36,
  defaultPodSysctls: 37,
};

const SIGNAL =
  /^(memory\.available|allocatableMemory\.available|pid\.available|(node|image|container)fs\.(available|inodesFree))$/;
const QUANTITY = /^\+?(\d+\.?\d*|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?\d+)?$/;

const textOf = (value: Json | undefined) => (typeof value === 'string' ? value : JSON.stringify(value ?? null));
const pairsOf = (value: Json | undefined) =>
  Object.entries(mapIn(value)).map(([key, each]): [string, string] => [key, textOf(each)]);
const secondsOf = (value: Json | undefined) => (typeof value === 'string' ? parseDuration(value) : undefined);

/** A flag beats its field. */
function withFlags(config: JsonObject, flags: Argument[]): JsonObject {
  const map = (value: string) => Object.fromEntries(itemsOf(value).map((item) => item.split(/[=<]/))) as JsonObject;
  const readers: Record<string, [field: string, read: (value: string) => Json] | undefined> = {
    'cgroup-root': ['cgroupRoot', String],
    'cgroups-per-qos': ['cgroupsPerQOS', (value) => !isOff(value)],
    'container-log-max-files': ['containerLogMaxFiles', Number],
    'cpu-manager-policy': ['cpuManagerPolicy', String],
    'enforce-node-allocatable': ['enforceNodeAllocatable', itemsOf],
    'eviction-hard': ['evictionHard', map],
    'eviction-soft': ['evictionSoft', map],
    'eviction-soft-grace-period': ['evictionSoftGracePeriod', map],
    'image-gc-high-threshold': ['imageGCHighThresholdPercent', Number],
    'image-gc-low-threshold': ['imageGCLowThresholdPercent', Number],
    'kube-reserved': ['kubeReserved', map],
    'kube-reserved-cgroup': ['kubeReservedCgroup', String],
    'reserved-cpus': ['reservedSystemCPUs', String],
    'serialize-image-pulls': ['serializeImagePulls', (value) => !isOff(value)],
    'system-cgroups': ['systemCgroups', String],
    'system-reserved': ['systemReserved', map],
    'system-reserved-cgroup': ['systemReservedCgroup', String],
  };
  return flags.reduce((all, { name, value }) => {
    const [field, read] = readers[name] ?? [];
    return field && read ? { ...all, [field]: read(value) } : all;
  }, config);
}

export function ignoredKubeletFields(minor: number, config: JsonObject): Objection[] {
  return Object.keys(config).flatMap((field) =>
    objectIf(
      (KUBELET_FIELDS_SINCE[field] ?? 0) > minor,
      `would ignore ${field}`,
      'Set it once the cluster runs a release that has it.',
    ),
  );
}

export function kubeletObjections(minor: number, file: JsonObject, flags: Argument[]): Objection[] {
  const config = withFlags(file, flags);
  const number = (field: string, usual: number) => Number(config[field] ?? usual);
  const enforced = Array.isArray(config.enforceNodeAllocatable) ? config.enforceNodeAllocatable : ['pods'];
  const reserved = ['kubeReserved', 'systemReserved'];
  const [grace = 0, critical = 0] = [config.shutdownGracePeriod, config.shutdownGracePeriodCriticalPods].map(secondsOf);
  const [least = 120, most = 0] = [config.imageMinimumGCAge, config.imageMaximumGCAge].map(secondsOf);
  const keepsCpu =
    config.reservedSystemCPUs ?? reserved.some((field) => parseFloat(textOf(mapIn(config[field]).cpu)) > 0);
  return [
    ...gateObjections(minor, pairsOf(config.featureGates)),
    ...objectIf(
      number('imageGCLowThresholdPercent', 80) >= number('imageGCHighThresholdPercent', 85),
      'needs imageGCLowThresholdPercent (80 by default) below imageGCHighThresholdPercent',
      'Lower it.',
    ),
    ...objectIf(minor >= 36 && least < 0, 'takes no negative imageMinimumGCAge', 'Raise it.'),
    ...objectIf(most > 0 && most <= least, 'needs imageMaximumGCAge above imageMinimumGCAge', 'Raise it.'),
    ...objectIf(number('containerLogMaxFiles', 5) === 1, 'needs containerLogMaxFiles above 1', 'Raise it.'),
    ...objectIf(
      critical > grace,
      'needs shutdownGracePeriodCriticalPods within shutdownGracePeriod',
      'Raise shutdownGracePeriod.',
    ),
    ...objectIf(
      config.serializeImagePulls === true && number('maxParallelImagePulls', 1) > 1,
      'cannot pull in parallel with serializeImagePulls',
      'Set that to false.',
    ),
    ...objectIf(
      config.systemCgroups && !config.cgroupRoot,
      'needs cgroupRoot beside systemCgroups',
      'Set cgroupRoot: /.',
    ),
    ...objectIf(
      config.cgroupsPerQOS === false && enforced.length > 0,
      'cannot enforce allocatable resources without cgroupsPerQOS',
      'Set enforceNodeAllocatable: [].',
    ),
    ...objectIf(
      config.reservedSystemCPUs && (config.systemReservedCgroup ?? config.kubeReservedCgroup),
      'takes no reserved cgroup beside reservedSystemCPUs',
      'Keep one of them.',
    ),
    ...objectIf(
      config.cpuManagerPolicy === 'static' && !keepsCpu,
      'needs reserved CPUs for the static CPU policy',
      'Set reservedSystemCPUs, or cpu in kubeReserved.',
    ),
    ...['kube', 'system'].flatMap((whose) =>
      objectIf(
        enforced.includes(`${whose}-reserved`) && !config[`${whose}ReservedCgroup`],
        `needs ${whose}ReservedCgroup to enforce ${whose}-reserved`,
        'Name that cgroup.',
      ),
    ),
    ...reserved.flatMap((field) =>
      pairsOf(config[field]).flatMap(([resource, amount]) => [
        ...objectIf(
          !/^(cpu|memory|ephemeral-storage|pid)$/.test(resource),
          `cannot reserve ${resource} in ${field}`,
          'Choose from cpu, memory, ephemeral-storage and pid.',
        ),
        ...objectIf(
          !QUANTITY.test(amount),
          `cannot read the amount of ${resource} in ${field}`,
          'Write one such as 500m or 1Gi.',
        ),
      ]),
    ),
    ...['evictionHard', 'evictionSoft'].flatMap((field) =>
      pairsOf(config[field]).flatMap(([signal, amount]) => [
        ...objectIf(
          !SIGNAL.test(signal),
          `has no eviction signal ${signal}`,
          'Use one such as memory.available or nodefs.available.',
        ),
        ...objectIf(
          !QUANTITY.test(amount.replace(/%$/, '')),
          `cannot read the threshold of ${signal} in ${field}`,
          'Write one such as 500Mi or 10%.',
        ),
        ...objectIf(
          field === 'evictionSoft' && !(signal in mapIn(config.evictionSoftGracePeriod)),
          `needs a grace period for the soft threshold ${signal}`,
          'Add it to evictionSoftGracePeriod.',
        ),
      ]),
    ),
  ];
}

export function kubeProxyObjections(minor: number, config: JsonObject): Objection[] {
  const mode = textOf(config.mode ?? 'iptables');
  const { masqueradeBit, syncPeriod, minSyncPeriod } = mapIn(config[mode]);
  const addresses = Array.isArray(config.nodePortAddresses) ? config.nodePortAddresses.map(textOf) : [];
  const words = minor >= 37 ? ['primary', 'localhost', 'all'] : [];
  return [
    ...gateObjections(minor, pairsOf(config.featureGates)),
    ...objectIf(Number(masqueradeBit) > 31, `needs ${mode}.masqueradeBit from 0 to 31`, 'Lower it.'),
    ...objectIf(
      (secondsOf(minSyncPeriod) ?? 0) > (secondsOf(syncPeriod) || 30),
      `needs ${mode}.minSyncPeriod within syncPeriod (30s by default)`,
      'Raise syncPeriod.',
    ),
    ...objectIf(
      addresses.join() !== 'primary' && !addresses.every((each) => isCidr(each) || words.includes(each)),
      'cannot read nodePortAddresses',
      `List ranges such as 10.0.0.0/24, or ${words.length > 0 ? `any of ${words.join(', ')}` : 'only the word primary'}.`,
    ),
  ];
}
