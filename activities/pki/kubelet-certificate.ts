// The kubelet's client certificate. Its key is made for one host and stays there, and what a control-plane host signs
// is good for that node only. No token exists that could expire or leak, and no API server is needed.
import { KUBELET_CLIENT_CERTIFICATE, KUBELET_DIR, KUBELET_UNIT, RUN } from '../../cluster/paths.ts';
import type { Site } from '../../cluster/site.ts';
import type { Node } from '../../cluster/spec.ts';
import { kubeletIdentity } from '../../render/pki/certificates.ts';
import { validityOf } from '../../render/pki/index.ts';
import { flawIn, generateKey, issuedAt, matches, publicKeyOf, sign } from '../../render/pki/x509.ts';
import { stampPath } from '../../render/stamp.ts';
import type { Difference } from '../resources/converge.ts';
import { type Attempt, readFile } from '../runtime/attempt.ts';
import { authorityOf } from '../runtime/clients.ts';

const PENDING_KEY = `${RUN}/kubelet-client.key`;

/** While the hosts move to a new CA, one from the former will no longer do. */
const issuersOf = ({ ca = '', rotation }: Site) => (rotation?.ca && rotation.stage !== 'trust' ? rotation.ca.next : ca);

/** The kubelet rotates this certificate itself, so it is left alone as long as it works. */
export async function kubeletCertificateDifferences(
  at: Attempt,
  site: Site,
  node: Node,
  renewBefore = 0,
): Promise<Difference[]> {
  const pem = await readFile(at, KUBELET_CLIENT_CERTIFICATE);
  const reason =
    pem === undefined
      ? 'missing'
      : (flawIn({ cert: pem, key: pem }, kubeletIdentity(node.name), issuersOf(site), { validAt: Date.now() }) ??
        (issuedAt(pem) < Math.floor(renewBefore / 1000) * 1000 ? 'renewed' : undefined));
  return reason ? [{ what: KUBELET_CLIENT_CERTIFICATE, reason }] : [];
}

/** The public key to sign, or null if the present certificate will do. */
export async function requestKubeletCertificate(
  at: Attempt,
  site: Site,
  node: Node,
  renewBefore: number,
): Promise<string | null> {
  if ((await kubeletCertificateDifferences(at, site, node, renewBefore)).length === 0) return null;
  const key = await generateKey(site.settings.kubeadm.encryptionAlgorithm);
  await at.change.write([{ path: PENDING_KEY, content: key, mode: 0o600 }]);
  return publicKeyOf(key);
}

export async function signKubeletCertificate(
  at: Attempt,
  site: Site,
  name: string,
  publicKey: string,
): Promise<string> {
  const seconds = validityOf(site.settings).leaf;
  return sign(kubeletIdentity(name), publicKey, await authorityOf(at, site, 'ca'), seconds);
}

/** Laid out as the kubelet does it. Its start stamp goes first, so the restart that loads the certificate is owed. */
export async function installKubeletCertificate(at: Attempt, cert: string): Promise<void> {
  const key = await readFile(at, PENDING_KEY);
  if (key === undefined || !matches({ cert, key })) throw new Error('The key is gone; the host may have rebooted.');
  const time = new Date().toISOString().slice(0, 19).replace(/[T:]/g, '-');
  const path = `${KUBELET_DIR}/pki/kubelet-client-${time}.pem`;
  await at.change.remove([stampPath(KUBELET_UNIT), PENDING_KEY]);
  await at.change.write([{ path, content: cert + key, mode: 0o600 }]);
  await at.change.link(KUBELET_CLIENT_CERTIFICATE, path);
  at.did(KUBELET_CLIENT_CERTIFICATE);
}
