// The key to Secrets on one control-plane host. Only its name ever leaves these activities.
import { ENCRYPTION_FLAG, encryptionPath } from '../../cluster/encryption.ts';
import { Failure, refusal } from '../../cluster/problem.ts';
import type { Site } from '../../cluster/site.ts';
import type { Node } from '../../cluster/spec.ts';
import { type Encryption, encryptionFile, newEncryptionKey, readEncryptionFile } from '../../render/pki/encryption.ts';
import { componentPods, controlPlane } from '../control-plane/pods.ts';
import { flagIn, readManifest } from '../resources/manifest.ts';
import { type Attempt, readFile } from '../runtime/attempt.ts';

export async function encryptionOn(at: Attempt, { settings }: Site): Promise<Encryption | undefined> {
  const text = await readFile(at, encryptionPath(settings));
  const found = text === undefined ? undefined : readEncryptionFile(text);
  if (found || text === undefined) return found;
  throw refusal(
    'Encryption',
    `${encryptionPath(settings)} is not as Slipway writes it.`,
    "Move it away and keep it, since it may hold a key. `slipway apply` then brings the cluster's own.",
  );
}

async function write(at: Attempt, site: Site, encryption: Encryption): Promise<void> {
  const file = encryptionFile(site.settings, encryption);
  await at.change.write([file]);
  at.did(file.path);
}

/** Never replaces one. Only a cluster that has no API server yet may start with a key that `writes`. */
export async function createEncryptionKey(at: Attempt, site: Site, writes: boolean): Promise<void> {
  if (!(await encryptionOn(at, site))) await write(at, site, { key: newEncryptionKey(), writes });
}

/** Whether the host has a key. With `disarm`, one that was left from earlier is made to read only. */
export async function findEncryptionKey(at: Attempt, site: Site, disarm: boolean): Promise<boolean> {
  const found = await encryptionOn(at, site);
  if (found?.writes && disarm) await write(at, site, { ...found, writes: false });
  return found !== undefined;
}

/** A restore brings its own key, or none. The former one stays, as the data that is set aside needs it. */
export async function setKeyAside(at: Attempt, { settings }: Site): Promise<void> {
  const path = encryptionPath(settings);
  // A file of another shape is the user's own, which no backup holds.
  if (!readEncryptionFile((await readFile(at, path)) ?? '')) return;
  const aside = `${path}.former-${Date.now()}`;
  await at.change.move(path, aside);
  at.did(`moved the former key to ${aside}`);
}

/** Of the API server that runs now: it refuses unless that one has loaded the file as it is on disk. */
export async function loadedEncryption(at: Attempt, site: Site, node: Node): Promise<{ key: string; writes: boolean }> {
  const [found, manifest, [difference]] = await Promise.all([
    encryptionOn(at, site),
    readManifest(at, 'kube-apiserver'),
    componentPods(at, site, node, ['kube-apiserver']).check(new Set()),
  ]);
  if (found && !difference && flagIn(manifest, ENCRYPTION_FLAG) === encryptionPath(site.settings))
    return { key: found.key.name, writes: found.writes };
  throw new Failure('transient', {
    name: 'Encryption',
    reason: `The API server on ${node.name} does not run with ${encryptionPath(site.settings)}${difference ? ` (${difference.reason})` : ''}.`,
    remedy: `Apply again with every phase, and see that no patch sets --${ENCRYPTION_FLAG}.`,
  });
}

/** The file is among the API server's inputs, so a restart that is cut short is still owed. */
export async function encryptWrites(at: Attempt, site: Site, node: Node): Promise<void> {
  const found = await encryptionOn(at, site);
  if (!found) throw new Error(`${encryptionPath(site.settings)} is missing; \`slipway apply\` copies it.`);
  if (!found.writes) await write(at, site, { ...found, writes: true });
  await controlPlane(at, site, node, ['kube-apiserver']);
}
