// Checks `files:`, and takes the digest of each source.
import { createHash } from 'node:crypto';
import { posix } from 'node:path';
import { z } from 'zod';
import { asOnHost, filesOn, isSameEntry, keeperOf } from '../cluster/managed-files.ts';
import { canonicalIp, isIp } from '../cluster/net.ts';
import { isWithin } from '../cluster/paths.ts';
import { type Cluster, COMPONENTS, componentsOf, type ManagedFile, type Settings } from '../cluster/spec.ts';
import { sizeOf } from '../cluster/words.ts';
import { isReserved } from '../render/reserved-paths.ts';
import { type FileContext, resolvePath } from './context.ts';
import { type Place, quoted } from './diagnostic.ts';
import * as is from './formats.ts';
import { LIMITS } from './limits.ts';
import { resolveSecretRef, secretRef } from './secret.ts';

const hostPath = is.format(
  'the path of a file on a host',
  'Start it with "/", and use letters, digits and "._-+@=:" between the slashes.',
  (text) => (/^(\/+[\w.+@=:-]+)+$/.test(text) && !/\/\.\.?(\/|$)/.test(text) ? posix.normalize(text) : undefined),
);

const mode = is.format('a file mode', "Give three octal digits, such as '0644'.", (text) =>
  /^(0o?)?[4-7][0-7]{2}$/.test(text) ? parseInt(text.slice(-3), 8) : undefined,
);

export const managedFiles = z.array(
  z.strictObject({
    source: z.union([is.localPath, secretRef]).describe("A path on this machine, or a secret's reference."),
    path: hostPath.describe('Where it goes on the hosts.'),
    usedBy: z
      .array(z.enum([...COMPONENTS, 'kubelet', 'containerd']))
      .optional()
      .describe('What restarts when it changes. A static pod also gets it mounted.'),
    hosts: z
      .array(is.word)
      .optional()
      .describe('Addresses, node names, pools and roles. Default: the hosts that run its users.'),
    mode: mode.optional().describe("Default: '0600'. Only the content of a file that all may read is ever shown."),
  }),
);

type Entry = z.output<typeof managedFiles>[number];

function contentOf({ source: given }: Entry, place: Place, context: FileContext) {
  if (typeof given === 'string') {
    const file = resolvePath(given, place, context);
    return { source: { file }, text: context.readText(file, place) };
  }
  const source = resolveSecretRef(given, place, context);
  // An empty one is most often a variable that a pipeline did not fill.
  return { source, text: context.peekSecret?.(source) || undefined };
}

function checkUse({ path, usedBy }: ManagedFile, settings: Settings, place: Place): void {
  if (isReserved(path, settings))
    place
      .at('path')
      .error(
        `${quoted(path)} belongs to Slipway, kubeadm or the system.`,
        'Choose another, such as one in /etc/kubernetes/policy.',
      );
  if (new Set(usedBy.map((user) => keeperOf([user]))).size > 1) {
    const fix = 'Give each a copy at a path of its own. Only static pods can share one.';
    place
      .at('usedBy')
      .error('These restart at different times, so the file could not be put back for one of them.', fix);
  }
  if (usedBy.includes('etcd') && !componentsOf(settings).includes('etcd'))
    place.at('usedBy').error('With an external etcd, no host runs one.', 'Take etcd out.');
}

export function readFiles(
  entries: Entry[],
  settings: Settings,
  place: Place,
  context: FileContext,
): Pick<Settings, 'files'> {
  if (entries.length > LIMITS.managedFiles) {
    place.error(
      `There are ${entries.length} files, and the limit is ${LIMITS.managedFiles}.`,
      "Put the rest in the hosts' image.",
    );
    return {};
  }
  const files: ManagedFile[] = [];
  let total = 0;
  for (const [index, entry] of entries.entries()) {
    const here = place.at(index);
    const { source, text } = contentOf(entry, here.at('source'), context);
    const content = Buffer.from(asOnHost(text ?? ''));
    const { path, mode = 0o600, usedBy = [], hosts = [] } = entry;
    const file = {
      ...{ path, mode, source },
      usedBy: [...new Set(usedBy)],
      hosts: hosts.map((word) => (isIp(word) ? canonicalIp(word) : word.toLowerCase())),
      secret: typeof entry.source !== 'string' || (mode & 0o004) === 0,
      digest: text === undefined ? '' : createHash('sha256').update(content).digest('hex'),
    };
    total += content.length;
    if (content.length > LIMITS.managedFileBytes)
      here
        .at('source')
        .error(`It is larger than the limit of ${sizeOf(LIMITS.managedFileBytes)}.`, "Put it in the hosts' image.");
    if (content.includes(0)) here.at('source').error('It is not UTF-8 text.', 'Save it as UTF-8.');
    if (entry.hosts?.length === 0)
      here.at('hosts').error('With no hosts, it would go nowhere.', 'Name some, or remove the field.');
    if (files.some((other) => isSameEntry(other, file)))
      here.at('path').error('Another file has this path, for the same hosts.', 'Keep one, or give each its own hosts.');
    if (files.some((other) => isWithin(path, other.path) !== isWithin(other.path, path)))
      here
        .at('path')
        .error('Of this path and that of another file, one lies in the other.', 'Give each the path of a file.');
    checkUse(file, settings, here);
    files.push(file);
  }
  if (total > LIMITS.managedBytes)
    place.error(
      `Together they are larger than the limit of ${sizeOf(LIMITS.managedBytes)}.`,
      "Put some in the hosts' image.",
    );
  return files.length > 0 ? { files } : {};
}

/** The words of `hosts` that name nothing. A role or a declared pool may be empty, as a layer serves many clusters. */
export function strayWords(
  { hosts }: ManagedFile,
  cluster: Pick<Cluster, 'pools'>,
  names: (string | undefined)[],
): string[] {
  const known = new Set([...names, 'control-plane', 'worker', ...cluster.pools.map(({ name }) => name.toLowerCase())]);
  return hosts.filter((word) => !known.has(word));
}

/** A host without a name in the file may have any, so the plan looks again. */
export function checkFileHosts(cluster: Cluster, place: Place): void {
  const { settings, hosts } = cluster;
  const names = hosts.flatMap(({ name, address }) => [name, address]);
  for (const [index, file] of (settings.files ?? []).entries()) {
    for (const word of strayWords(file, cluster, names).filter((each) => isIp(each) || !names.includes(undefined)))
      place
        .at(index, 'hosts')
        .error(`${quoted(word)} matches no host.`, 'Give an address, a node name, a pool, control-plane or worker.');
    const reached = hosts.filter((host) => filesOn({ files: [{ ...file, usedBy: [] }] }, host).length > 0);
    if (keeperOf(file.usedBy) === 'pods' && file.hosts.length > 0 && reached.some(({ role }) => role === 'worker'))
      place
        .at(index, 'hosts')
        .error(`A worker does not run ${file.usedBy.join(' or ')}.`, 'Name control-plane hosts only.');
    const unprepared = file.usedBy.includes('containerd') ? reached.find(({ prepare }) => !prepare) : undefined;
    if (unprepared) {
      const fix = 'Leave that host out with hosts, or remove usedBy and restart containerd yourself.';
      place
        .at(index, 'usedBy')
        .error(`Slipway does not prepare ${unprepared.address}, so it cannot restart its runtime.`, fix);
    }
  }
}
