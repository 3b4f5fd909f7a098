// Which Kubernetes versions a file may ask for.
import { compareVersions, defaultPatchOf, minorOf, NEWEST_MINOR, OLDEST_MINOR } from '../cluster/versions.ts';
import { exactVersion } from './cluster-document.ts';
import { type Place, quoted } from './diagnostic.ts';

/** For a plain kubeadm file that names none: the newest that the tests run. */
const FALLBACK = defaultPatchOf(34);
const RANGE = `1.${OLDEST_MINOR} to 1.${NEWEST_MINOR}`;

function checkRange(version: string, place: Place, allowNewer: boolean): void {
  const minor = minorOf(version);
  if (minor < OLDEST_MINOR) {
    place.error(`Kubernetes ${version} is older than the supported range, ${RANGE}.`, `Use a version from ${RANGE}.`);
  } else if (minor > NEWEST_MINOR && allowNewer) {
    place.warn(
      `Kubernetes ${version} is newer than the supported range, ${RANGE}, and is treated as 1.${NEWEST_MINOR}.`,
      'Update Slipway when a release supports it.',
    );
  } else if (minor > NEWEST_MINOR) {
    place.error(
      `Kubernetes ${version} is newer than the supported range, ${RANGE}.`,
      'Update Slipway, or set allowNewerKubernetes: true in the Cluster document.',
    );
  }
}

/** Undefined after an error that leaves the version unknown. Only a plain kubeadm file may be vague. */
export function readVersion(
  given: string | undefined,
  place: Place,
  rules: { exact: boolean; allowNewer: boolean },
): string | undefined {
  const label = /^(?:stable|latest)(?:-1(?:\.(\d{1,3}))?)?$/.exec(given ?? 'stable');
  const fix = `Give all three numbers in ClusterConfiguration, as in kubernetesVersion: v${FALLBACK}. The range is ${RANGE}.`;
  const vague = given === undefined ? 'No Kubernetes version is given' : `${quoted(given)} is not an exact release`;
  let version = exactVersion.safeParse(given).data;
  if (label && !rules.exact) {
    version = label[1] === undefined ? FALLBACK : defaultPatchOf(Number(label[1]));
    place.warn(`${vague}, so ${version} is assumed.`, fix);
  }
  if (version === undefined) place.error(`${vague}.`, fix);
  else checkRange(version, place, rules.allowNewer);
  return version;
}

export function checkUpgradePath(path: string[], target: string | undefined, place: Place): void {
  for (const [index, version] of path.entries()) {
    const previous = path[index - 1];
    if (target !== undefined && compareVersions(version, target) > 0) {
      place
        .at(index)
        .error(`${version} is newer than kubernetesVersion, ${target}.`, 'List only the releases on the way to it.');
    } else if (previous !== undefined && minorOf(version) <= minorOf(previous)) {
      place
        .at(index)
        .error(`${version} is not of a later minor than ${previous}.`, 'List one release a minor, oldest first.');
    } else if (minorOf(version) < OLDEST_MINOR) {
      checkRange(version, place.at(index), false);
    }
  }
}
