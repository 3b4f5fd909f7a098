// `reset` deletes the certificates folder and etcd's data folder, so each must be one that holds nothing else.
import { posix } from 'node:path';
import { isWithin, KUBELET_DIR, KUBERNETES, MANIFESTS, STATE } from '../cluster/paths.ts';
import { type Place, quoted } from './diagnostic.ts';

/** Nothing at or under these will do. */
const TAKEN = [
  ...['/bin', '/boot', '/dev', '/lib', '/lib64', '/proc', '/run', '/sbin', '/sys', '/tmp', '/var/run', '/var/tmp'],
  ...['/usr/bin', '/usr/lib', '/usr/sbin', '/usr/local/bin', '/etc/ssh', '/etc/systemd', '/var/lib/containerd'],
  ...[MANIFESTS, KUBELET_DIR, STATE],
];

/** What lies directly in these belongs to some other program or person, unless its name says otherwise. */
const SHARED =
  /^\/(etc(\/ssl|\/pki(\/tls)?)?|var(\/lib|\/log)?|usr(\/local)?(\/share|\/etc)?|root|home\/[^/]+|mnt|media)?$/;
const OURS = /etcd|kube|k8s/i;

/** The path in its one spelling. */
export function ownDirectory(given: string, example: string, place: Place): string {
  const path = posix.resolve(given);
  const parent = posix.dirname(path);
  const unsafe =
    path === KUBERNETES ||
    parent === '/home' ||
    TAKEN.some((taken) => isWithin(path, taken)) ||
    (SHARED.test(parent) && !OURS.test(posix.basename(path)));
  if (unsafe) {
    place.error(
      `\`reset\` deletes this folder, and ${quoted(path)} may hold other things.`,
      `Give it a folder of its own, such as ${example}.`,
    );
  }
  return path;
}
