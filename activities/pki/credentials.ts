// Certificates as operators ask about them. No private key leaves these activities.
import { X509Certificate } from 'node:crypto';
import { KUBELET_CLIENT_CERTIFICATE } from '../../cluster/paths.ts';
import type { Site } from '../../cluster/site.ts';
import type { HostSpec } from '../../cluster/spec.ts';
import { authoritiesOf, clientIdentity, leavesOf, pairPaths } from '../../render/pki/certificates.ts';
import { kubeconfigsOf, readKubeconfig } from '../../render/pki/kubeconfigs.ts';
import { sign } from '../../render/pki/x509.ts';
import type { Attempt } from '../runtime/attempt.ts';
import { authorityOf } from '../runtime/clients.ts';

export async function signUser(
  at: Attempt,
  site: Site,
  { user, group, publicKey, seconds }: { user: string; group: string; publicKey: string; seconds: number },
): Promise<{ cert: string; ca: string }> {
  const authority = await authorityOf(at, site, 'ca');
  return { cert: sign(clientIdentity(user, group), publicKey, authority, seconds), ca: authority.cert };
}

export interface Expiry {
  name: string;
  path: string;
  /** Slipway cannot renew an `external` one. */
  type: 'authority' | 'leaf' | 'kubeconfig' | 'kubelet' | 'external';
  /** Exactly one of these two is present. */
  expiresAt?: number;
  fault?: 'missing' | 'unreadable';
}

function certificatesOf({ settings, endpoint }: Site, host: HostSpec): Expiry[] {
  const pair = (type: Expiry['type'], name: string) => ({ name, path: pairPaths(settings, name).cert, type });
  const kubelet = { name: 'kubelet-client', path: KUBELET_CLIENT_CERTIFICATE, type: 'kubelet' } as const;
  if (host.role === 'worker') return [pair('authority', 'ca'), kubelet];
  const { caFile, certFile } = settings.kubeadm.etcd.external ?? {};
  const external = Object.entries({ 'external-etcd-ca': caFile, 'external-etcd-client': certFile });
  return [
    ...authoritiesOf(settings).map(({ name }) => pair('authority', name)),
    ...leavesOf(settings, { name: host.address, address: host.address }, endpoint).map(({ name }) =>
      pair('leaf', name),
    ),
    ...kubeconfigsOf(host, endpoint).map(({ name, path }) => ({ name, path, type: 'kubeconfig' as const })),
    kubelet,
    ...external.flatMap(([name, path]) => (path === undefined ? [] : [{ name, path, type: 'external' as const }])),
  ];
}

export async function readExpiries(at: Attempt, site: Site, host: HostSpec): Promise<Expiry[]> {
  const wanted = certificatesOf(site, host);
  const found = await at.host.read(wanted.map(({ path }) => path));
  return wanted.map((certificate): Expiry => {
    const text = found.get(certificate.path)?.content;
    if (text === undefined) return { ...certificate, fault: 'missing' };
    const pem = certificate.type === 'kubeconfig' ? readKubeconfig(text)?.pair.cert : text;
    try {
      return { ...certificate, expiresAt: Date.parse(new X509Certificate(pem ?? '').validTo) };
    } catch {
      return { ...certificate, fault: 'unreadable' };
    }
  });
}
