// The user's own files that the control plane's flags name, such as an encryption configuration or an audit policy.
import { basename, dirname, join, normalize } from 'node:path/posix';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { encryptionPath } from '../../cluster/encryption.ts';
import { clientFilesOf } from '../../cluster/etcd.ts';
import type { BackupRef } from '../../cluster/inputs.ts';
import type { JsonObject } from '../../cluster/json.ts';
import { filesOn } from '../../cluster/managed-files.ts';
import { Failure, type Problem } from '../../cluster/problem.ts';
import type { Site } from '../../cluster/site.ts';
import { type Component, componentsOf, type HostSpec, type Node } from '../../cluster/spec.ts';
import { ownFiles } from '../../render/own-files.ts';
import { authorityPaths } from '../../render/pki/certificates.ts';
import { commandOf, inputFlagsOf, onHost } from '../../render/pod-flags.ts';
import { staticPod } from '../../render/static-pods.ts';
import { sha256 } from '../resources/converge.ts';
import { droppedFiles, keptBy } from '../resources/managed-files.ts';
import { readManifest } from '../resources/manifest.ts';
import type { Attempt } from '../runtime/attempt.ts';
import { type FlagFile, flagFilesFor, openBackup } from './archive.ts';

/** These name what a component writes, a folder, or no path at all. */
const NO_INPUT = /^--(audit-log-path|log-file|etcd-prefix|[\w-]+-dir)=/;
/** A configuration may name further files, as an admission configuration does its plugins'. */
const DEPTH = 3;
const PATH_IN_TEXT = /(?:path|file|certificate|authority|key)"?:\s*["']?([\w./-]*[./][\w./-]+)/gi;
/** The distribution's own, which a restore must not take back in time. */
const TRUST_STORE = /^\/(etc\/(ssl\/certs|pki\/(ca-trust|tls\/certs))|usr\/share\/ca-certificates)\//;

function pathsInFlags(pod: JsonObject): string[] {
  const values = commandOf(pod)
    .slice(1)
    .filter((word) => !NO_INPUT.test(word));
  return values.flatMap((word) => word.split(/[=,:]/)).filter((part) => /^\/[^/]/.test(part));
}

/** Null for a folder or a socket. */
async function fileAt(at: Attempt, path: string): Promise<FlagFile | null | undefined> {
  try {
    const mode = (await at.host.read([path])).get(path)?.mode;
    if (mode === undefined) return undefined;
    return { path, mode, base64: (await buffer(await at.host.download(path))).toString('base64') };
  } catch (error) {
    const said =
      error instanceof Failure ? error.problems.flatMap(({ reason, evidence = [] }) => [reason, ...evidence]) : [];
    if (said.some((line) => line.includes('not a regular file'))) return null;
    throw error;
  }
}

/**
 * By the manifests that are on the host, so a patch counts as a flag does. `missing` are named there, and gone. `users`
 * has, by path, the components that read each.
 */
export async function readFlagFiles(
  at: Attempt,
  { settings }: Site,
  host?: HostSpec,
): Promise<{ files: FlagFile[]; missing: string[]; users: Record<string, Component[]> }> {
  const own = ownFiles(settings.kubeadm.certificatesDir).filter((path) => !clientFilesOf(settings).includes(path));
  const known = new Set([...own, ...authorityPaths({ settings })]);
  const managed = new Set(host && filesOn(settings, host).map(({ path }) => path));
  const found = { files: [] as FlagFile[], missing: [] as string[], users: {} as Record<string, Component[]> };

  async function follow(component: Component, pod: JsonObject, named: string, depth: number): Promise<void> {
    const path = onHost(pod, normalize(named));
    if (!path || known.has(path) || TRUST_STORE.test(path) || found.users[path]?.includes(component)) return;
    // A backup holds a managed file as it was applied.
    const isNew = (found.users[path] ??= []).push(component) === 1 && !managed.has(path);
    const file = await fileAt(at, path);
    if (file === undefined && depth === 0 && isNew) found.missing.push(path);
    if (!file) return;
    if (isNew) found.files.push(file);
    const inner = depth < DEPTH ? [...Buffer.from(file.base64, 'base64').toString().matchAll(PATH_IN_TEXT)] : [];
    for (const [, next = ''] of inner)
      await follow(component, pod, next.startsWith('/') ? next : join(dirname(named), next), depth + 1);
  }

  for (const component of componentsOf(settings)) {
    const pod = (await readManifest(at, component))?.pod;
    for (const path of pod ? pathsInFlags(pod) : []) await follow(component, pod ?? {}, path, 0);
  }
  return found;
}

/** Those of the user's files that the wanted manifests name, and that the host lacks. */
export async function absentFlagFiles(at: Attempt, site: Site, node: Node): Promise<Problem[]> {
  const { settings } = site;
  const own = new Set([
    ...ownFiles(settings.kubeadm.certificatesDir),
    encryptionPath(settings),
    ...clientFilesOf(settings),
    ...keptBy('pods', site, node).map(({ path }) => path),
  ]);
  const dropped = await droppedFiles(at, site, node, ['pods', 'nobody']);
  const problems: Problem[] = [];
  for (const component of componentsOf(settings)) {
    const pod = staticPod(component, settings, node);
    for (const { name, value } of inputFlagsOf(pod)) {
      const path = onHost(pod, value);
      if (!path || own.has(path)) continue;
      if (!dropped.includes(path) && (await at.host.list(dirname(path))).includes(basename(path))) continue;
      const why = dropped.includes(path) ? 'is dropped from files' : 'the host lacks';
      const reason = `${component} would not start: --${name} names ${path}, which ${why}.`;
      const remedy = `List it under files with usedBy: [${component}], or put it there first.`;
      problems.push({ name: 'ComponentSettings', host: node.address, reason, remedy });
    }
  }
  return problems;
}

/** A file that differs is set aside, as the data that is set aside may need it. */
export async function restoreFlagFiles(at: Attempt, backup: BackupRef): Promise<void> {
  const files = flagFilesFor(await openBackup(backup), at.contact.address);
  const digests = await at.host.digests(files.map(({ path }) => path));
  for (const { path, mode, base64 } of files) {
    const bytes = Buffer.from(base64, 'base64');
    if (digests.get(path) === sha256(bytes)) continue;
    if (digests.has(path)) {
      const aside = `${path}.former-${Date.now()}`;
      await at.change.copy(path, aside, 0o600);
      at.did(`kept the former ${path} as ${aside}`);
    }
    await at.change.upload({ path, mode }, Readable.from([bytes]));
    at.did(path);
  }
}
