// Bringing one host to the recorded stage of a rotation. Its other files and settings stay as they are.
import { KUBELET_DIR, KUBELET_UNIT, RUN } from '../../cluster/paths.ts';
import { hasReached, type RotatedKey, stageOfKey } from '../../cluster/rotation.ts';
import type { Site } from '../../cluster/site.ts';
import type { Node } from '../../cluster/spec.ts';
import { isSignedBy } from '../../render/pki/x509.ts';
import { stampDropInPath, stampPath } from '../../render/stamp.ts';
import { reloadedPods } from '../control-plane/pods.ts';
import { mayRestart } from '../etcd/membership.ts';
import { upgradeSnapshots } from '../etcd/snapshot.ts';
import { owedHook } from '../node/hook.ts';
import { awaitKubelet, kubeletsApi, reporting } from '../node/kubelet-health.ts';
import { kubeletTrust, oweKubeletRestart, reloadKubelet } from '../node/kubelet.ts';
import { missingAuthorities } from '../pki/authorities.ts';
import { kubeconfigs, leafCertificates, leavesKeepingNames } from '../pki/certs.ts';
import { requireKeyring, rotatedKeys } from '../pki/keyring.ts';
import { kubeletCertificateDifferences } from '../pki/kubelet-certificate.ts';
import { converge, type Resource } from '../resources/converge.ts';
import { files } from '../resources/files.ts';
import { type Attempt, readFile } from '../runtime/attempt.ts';

/** Holds the id of the rotation for which the kubelet has fetched new tokens for its pods. */
const TOKENS_FETCHED = `${RUN}/tokens-fetched`;
const KUBELET_PKI = `${KUBELET_DIR}/pki`;
const SERVING_CERTIFICATE = `${KUBELET_PKI}/kubelet-server-current.pem`;

async function credentialsOn(at: Attempt, site: Site, node: Node): Promise<Resource[]> {
  const leaves = await leavesKeepingNames(at, site, node);
  return [rotatedKeys(at, site), leafCertificates(at, site, node, 0, leaves), kubeconfigs(at, site, node)];
}

const differs = async (resources: Pick<Resource, 'check'>[]) =>
  (await Promise.all(resources.map((resource) => resource.check(new Set())))).flat().length > 0;

export async function controlPlaneLags(at: Attempt, site: Site, node: Node, afterHook: boolean): Promise<boolean> {
  const missing = await missingAuthorities(at, site);
  const owed = { check: async () => (afterHook ? owedHook(at) : []) };
  return missing.length > 0 || differs([owed, ...(await credentialsOn(at, site, node)), reloadedPods(at, site, node)]);
}

/** The gate comes first, as the controller manager cannot sign between the new files and its restart. */
export async function rotateControlPlane(at: Attempt, site: Site, node: Node): Promise<void> {
  await requireKeyring(at, site);
  const resources = await credentialsOn(at, site, node);
  if (await differs(resources)) await mayRestart(at, site, node, { etcd: site.rotation?.keys.includes('ca') ?? false });
  await at.uninterrupted(`the rotation on ${node.name}`, () =>
    converge(at, ...resources, reloadedPods(at, site, node)),
  );
}

const rotates = ({ rotation }: Site, key: RotatedKey) => rotation?.keys.includes(key) ?? false;

/** A kubelet keeps its pods' tokens for most of an hour, and fetches new ones when it starts. */
async function owesTokens(at: Attempt, site: Site): Promise<boolean> {
  const { rotation } = site;
  const due = rotates(site, 'service-account') && rotation?.stage === 'move' && !rotation.moved;
  return due && (await readFile(at, TOKENS_FETCHED)) !== rotation.id;
}

/** One that the former CA signed. Without it, the kubelet asks for another. */
async function formerServingCertificate(at: Attempt, site: Site): Promise<string[]> {
  const { rotation } = site;
  if (!rotation?.ca || !hasReached(stageOfKey(rotation, 'ca'), 'serve')) return [];
  const pem = await readFile(at, SERVING_CERTIFICATE);
  return pem !== undefined && !isSignedBy(pem, rotation.ca.next) ? [SERVING_CERTIFICATE] : [];
}

export async function kubeletLags(at: Attempt, site: Site, node: Node, afterHook = false): Promise<boolean> {
  const [owed, certificate, tokens, serving, restart] = await Promise.all([
    afterHook ? owedHook(at) : [],
    kubeletCertificateDifferences(at, site, node),
    owesTokens(at, site),
    formerServingCertificate(at, site),
    isRestartOwed(at),
  ]);
  if (tokens || restart || [...owed, ...certificate, ...serving].length > 0) return true;
  return rotates(site, 'ca') && differs([files(at, kubeletTrust(site, node))]);
}

/** An adopted kubelet that has never been restarted has no stamp, and owes nothing for that. */
async function isRestartOwed(at: Attempt): Promise<boolean> {
  const [dropIn, stamp] = [stampDropInPath(KUBELET_UNIT), stampPath(KUBELET_UNIT)];
  const found = await at.host.digests([dropIn, stamp]);
  return found.has(dropIn) && !found.has(stamp);
}

/** The kubelet keeps every certificate that it has had, each with its key. */
async function formerKubeletKeys(at: Attempt, next: string): Promise<string[]> {
  const names = (await at.host.list(KUBELET_PKI)).filter((name) => /^kubelet-(client|server)-\d.*\.pem$/.test(name));
  const found = await at.host.read(names.map((name) => `${KUBELET_PKI}/${name}`));
  return [...found].flatMap(([path, { content }]) => (isSignedBy(content, next) ? [] : [path]));
}

/** Its client certificate is in place. `prove` is off while no API server can be up yet. */
export async function rotateKubelet(at: Attempt, site: Site, node: Node, prove = true): Promise<void> {
  const { rotation } = site;
  const [tokens, serving] = await Promise.all([owesTokens(at, site), formerServingCertificate(at, site)]);
  await oweKubeletRestart(at);
  if (rotates(site, 'ca')) await converge(at, files(at, kubeletTrust(site, node)));
  if (serving.length > 0) await at.change.remove(serving);
  // Again, as it may have started by itself meanwhile.
  await oweKubeletRestart(at);
  await reloadKubelet(at, site, node);
  if (prove)
    await awaitKubelet(at, site, node, await reporting(await kubeletsApi(at, site, node), node.name, undefined));
  if (tokens && rotation) await at.change.write([{ path: TOKENS_FETCHED, content: rotation.id, mode: 0o600 }]);
  if (rotation?.ca && stageOfKey(rotation, 'ca') === 'retire')
    await at.change.remove(await formerKubeletKeys(at, rotation.ca.next));
}

/** The snapshots from before upgrades hold Secrets that only the former key reads. */
export async function dropUpgradeSnapshots(at: Attempt): Promise<void> {
  for (const { path } of await upgradeSnapshots(at)) {
    await at.change.remove([path, `${path}.json`]);
    at.did(`deleted ${path}`);
  }
}
