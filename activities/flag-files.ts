// The user's own files that the control plane's flags name, such as an encryption configuration or an audit policy.
import { dirname, join, normalize } from 'node:path/posix';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { z } from 'zod';
import { clientFilesOf } from '../cluster/etcd.ts';
import type { BackupRef } from '../cluster/inputs.ts';
import type { JsonObject } from '../cluster/json.ts';
import { Failure } from '../cluster/problem.ts';
import type { Site } from '../cluster/site.ts';
import { componentsOf } from '../cluster/spec.ts';
import { ownFiles } from '../render/own-files.ts';
import { authorityPaths } from '../render/pki/certificates.ts';
import type { Attempt } from './attempt.ts';
import { type FlagFile, flagFilesFor, openBackup } from './backup.ts';
import { sha256 } from './converge.ts';
import { commandOf, mainContainerOf, readManifest } from './resources/manifest.ts';

/** These name what a component writes, a folder, or no path at all. */
const NO_INPUT = /^--(audit-log-path|log-file|etcd-prefix|[\w-]+-dir)=/;
/** A configuration may name further files, as an admission configuration does its plugins'. */
const DEPTH = 3;
const PATH_IN_TEXT = /(?:path|file|certificate|authority|key)"?:\s*["']?([\w./-]*[./][\w./-]+)/gi;
/** The distribution's own, which a restore must not take back in time. */
const TRUST_STORE = /^\/(etc\/(ssl\/certs|pki\/(ca-trust|tls\/certs))|usr\/share\/ca-certificates)\//;

const volumesSchema = z.object({
  spec: z.object({
    volumes: z.array(z.object({ name: z.string(), hostPath: z.object({ path: z.string() }).optional() })),
  }),
});

/** Where on the host a path in the pod lies. Undefined for one in its image. */
function onHost(pod: JsonObject, path: string): string | undefined {
  const mounts = (mainContainerOf(pod)?.volumeMounts ?? []).map((mount) => ({
    ...mount,
    at: join(mount.mountPath, '/'),
  }));
  const [mount] = mounts.filter(({ at }) => `${path}/`.startsWith(at)).sort((a, b) => b.at.length - a.at.length);
  const source = volumesSchema.safeParse(pod).data?.spec.volumes.find(({ name }) => name === mount?.name)?.hostPath;
  return mount && source && join(source.path, mount.subPath ?? '', path.slice(mount.at.length));
}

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

/** By the manifests that are on the host, so a patch counts as a flag does. `missing` are named there, and gone. */
export async function readFlagFiles(
  at: Attempt,
  { settings }: Site,
): Promise<{ files: FlagFile[]; missing: string[] }> {
  const own = ownFiles(settings.kubeadm.certificatesDir).filter((path) => !clientFilesOf(settings).includes(path));
  const seen = new Set([...own, ...authorityPaths(settings)]);
  const found = { files: [] as FlagFile[], missing: [] as string[] };

  async function follow(pod: JsonObject, named: string, depth: number): Promise<void> {
    const path = onHost(pod, normalize(named));
    if (!path || seen.has(path) || TRUST_STORE.test(path)) return;
    seen.add(path);
    const file = await fileAt(at, path);
    if (file === undefined && depth === 0) found.missing.push(path);
    if (!file) return;
    found.files.push(file);
    const inner = depth < DEPTH ? [...Buffer.from(file.base64, 'base64').toString().matchAll(PATH_IN_TEXT)] : [];
    for (const [, next = ''] of inner)
      await follow(pod, next.startsWith('/') ? next : join(dirname(named), next), depth + 1);
  }

  for (const component of componentsOf(settings)) {
    const pod = (await readManifest(at, component))?.pod;
    for (const path of pod ? pathsInFlags(pod) : []) await follow(pod ?? {}, path, 0);
  }
  return found;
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
