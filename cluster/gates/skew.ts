// Which versions may follow, or run beside, which. `skip` waives none of these gates.
import { GO, type Problem, type Verdict } from '../problem.ts';
import { type Settings } from '../spec.ts';
import { atLeast, compareVersions, defaultPatchOf, minorOf, parseVersion, etcdVersionOf } from '../versions.ts';

/** How many minors a kubelet may lag behind an API server. */
const KUBELET_LAG = 3;

/** By etcd minor, the release that etcd's upgrade guide wants every member to run beforehand. */
const ETCD_MINIMUMS: Record<string, string> = { '3.6': '3.5.32', '3.7': '3.6.11' };

export const WAY_BACK =
  'Past the point of no return, the way back loses every later write: pack the snapshot with `slipway backup --before-upgrade`, put the former version in the file, and `slipway restore` that backup.';

function refuse(problem: Problem): Verdict {
  return { verdict: 'refuse', ...problem };
}

/**
 * The versions to install in turn, ending with `to`. No hop rises by more than one minor. A minor on the way gets
 * the newest release that `upgradePath` names for it, else the default. `neverBackwards` judges a step down.
 */
export function hopsOf(from: string, to: string, upgradePath: string[]): string[] {
  if (compareVersions(from, to) === 0) return [];
  const named = upgradePath.toSorted(compareVersions);
  const hops = [];
  for (let minor = minorOf(from) + 1; minor < minorOf(to); minor++) {
    hops.push(named.findLast((version) => minorOf(version) === minor) ?? defaultPatchOf(minor));
  }
  return [...hops, to];
}

/**
 * Once one API server of a minor has started, etcd may hold objects that an older minor cannot read, even if the
 * upgrade went no further. Releases of one minor store the same formats, so a lower patch is allowed.
 */
export function neverBackwards(highestStarted: string | undefined, wanted: string): Verdict {
  if (highestStarted === undefined || minorOf(wanted) >= minorOf(highestStarted)) return GO;
  return refuse({
    name: 'Downgrade',
    reason: `The file asks for Kubernetes ${wanted}, but ${highestStarted} has already been started on this cluster.`,
    remedy: `Set kubernetesVersion to v${highestStarted} or later. ${WAY_BACK}`,
  });
}

/** For the kubelets that stay as they are while the API servers run this version. Only minors count. */
export function kubeletSkew(
  apiServerVersion: string,
  kubelets: { host: string; name: string; version: string }[],
): Verdict {
  const lagOf = ({ version }: { version: string }) => minorOf(apiServerVersion) - minorOf(version);
  const ahead = kubelets.filter((kubelet) => lagOf(kubelet) < 0);
  const offenders = ahead.length > 0 ? ahead : kubelets.filter((kubelet) => lagOf(kubelet) > KUBELET_LAG);
  const [first, ...others] = offenders;
  if (!first) return GO;
  const gap = ahead.length > 0 ? 'newer' : `more than ${KUBELET_LAG} minors older`;
  const rest = others.length > 0 ? ` So would ${others.length} more.` : '';
  return refuse({
    name: 'KubeletSkew',
    host: first.host,
    reason: `The kubelet on ${first.name} (${first.version}) would be ${gap} than the API server (${apiServerVersion}).${rest}`,
    remedy:
      ahead.length > 0
        ? 'Raise kubernetesVersion to the minor of that kubelet, or remove the host.'
        : 'Let the host be upgraded (lift its hold, or retry it), remove it, or choose a lower kubernetesVersion.',
    evidence: offenders.map(({ name, host, version }) => `${name} (${host}): ${version}`),
  });
}

/** A member starts only in a cluster of its own minor or the one before, and no older minor opens an upgraded store. */
export function etcdStep(fromEtcd: string, toEtcd: string): Verdict {
  const [from, to] = [parseVersion(fromEtcd), parseVersion(toEtcd)];
  const rise = to.minor - from.minor;
  const lower = (to.major - from.major || rise) < 0;
  if (!lower && to.major === from.major && rise <= 1) return GO;
  const rule = lower ? 'it never goes back to a lower minor' : 'it moves one minor at a time';
  const allowed = `${from.major}.${from.minor} or ${from.major}.${from.minor + 1}`;
  return refuse({
    name: 'EtcdSkew',
    reason: `etcd cannot go from ${fromEtcd} to ${toEtcd}: ${rule}.`,
    remedy: `Set etcd.local.imageTag to a release of ${allowed}.`,
  });
}

/** The patch release that a member must run on its way to the next minor, unless it is past that already. */
export function etcdStopover(fromEtcd: string, toEtcd: string): string | undefined {
  const { major, minor } = parseVersion(toEtcd);
  const minimum = ETCD_MINIMUMS[`${major}.${minor}`];
  return minimum && !atLeast(fromEtcd, minimum) ? minimum : undefined;
}

/** `from`, with etcd at its stopover, from the repository that `to` names. Undefined if etcd needs none. */
export function stopoverSettings(from: Settings, to: Settings): Settings | undefined {
  const { etcd } = from.kubeadm;
  const release = etcd.external ? undefined : etcdStopover(etcdVersionOf(from), etcdVersionOf(to));
  if (release === undefined) return undefined;
  const imageRepository = to.kubeadm.etcd.local.imageRepository ?? to.kubeadm.imageRepository;
  const local = { ...etcd.local, imageRepository, imageTag: `${release}-0` };
  return { ...from, kubeadm: { ...from.kubeadm, etcd: { ...etcd, local } } };
}
