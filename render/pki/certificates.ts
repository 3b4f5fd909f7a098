// kubeadm's certificates: who signs each, what it says and where it lives.
import { posix } from 'node:path';
import { encryptionPath } from '../../cluster/encryption.ts';
import { canonicalIp, isIp, nthAddress, subnetsOf } from '../../cluster/net.ts';
import type { Site } from '../../cluster/site.ts';
import type { Node, Settings } from '../../cluster/spec.ts';
import { atLeast, minorOf } from '../../cluster/versions.ts';
import type { Endpoint, File } from '../output.ts';
import { type Identity, type Pair, publicKeyOf } from './x509.ts';

export type AuthorityName = 'ca' | 'front-proxy-ca' | 'etcd/ca';

export const AUTHORITIES: { name: AuthorityName; commonName: string }[] = [
  { name: 'ca', commonName: 'kubernetes' },
  { name: 'front-proxy-ca', commonName: 'front-proxy-ca' },
  { name: 'etcd/ca', commonName: 'etcd-ca' },
];

/** Nothing is made or signed for an external etcd. */
const isOwn = ({ kubeadm }: Settings, name: AuthorityName) => name !== 'etcd/ca' || !kubeadm.etcd.external;

export function authoritiesOf(settings: Settings): typeof AUTHORITIES {
  return AUTHORITIES.filter(({ name }) => isOwn(settings, name));
}

export interface Leaf {
  /** Its path below the certificates folder, without `.crt` or `.key`. */
  name: string;
  ca: AuthorityName;
  identity: Identity;
}

export const ADMINS_GROUP = 'kubeadm:cluster-admins';

export function clientIdentity(commonName: string, ...organizations: string[]): Identity {
  return { commonName, organizations, dnsNames: [], ips: [], usages: ['client'] };
}

export function kubeletIdentity(nodeName: string): Identity {
  return clientIdentity(`system:node:${nodeName}`, 'system:nodes');
}

function serverIdentity(commonName: string, names: string[], usages: Identity['usages']): Identity {
  const dnsNames = [...new Set(names.filter((name) => !isIp(name)))].sort();
  return { commonName, organizations: [], dnsNames, ips: [...new Set(names.filter(isIp).map(canonicalIp))], usages };
}

/** From 1.35.5 and 1.36.1 the API server reaches kubelets through a role binding of its own, not as an admin. */
function kubeletClientGroups(version: string): string[] {
  return atLeast(version, minorOf(version) === 35 ? '1.35.5' : '1.36.1') ? [] : [ADMINS_GROUP];
}

export function leavesOf(
  settings: Settings,
  node: Pick<Node, 'name' | 'address'>,
  endpoint: Endpoint,
  formerEndpoint?: string,
): Leaf[] {
  const { networking, apiServer, etcd } = settings.kubeadm;
  const service = 'kubernetes.default.svc';
  const apiNames = [
    ...['kubernetes', 'kubernetes.default', service, `${service}.${networking.dnsDomain}`],
    // With two families, the `kubernetes` Service has an address only in the first.
    ...subnetsOf(networking.serviceSubnet)
      .slice(0, 1)
      .map((subnet) => nthAddress(subnet, 1)),
    ...[node.name, node.address, endpoint.host, ...(formerEndpoint ? [formerEndpoint] : []), ...apiServer.certSANs],
  ];
  const member = (extra: string[]) =>
    serverIdentity(
      node.name,
      [node.name, 'localhost', node.address, '127.0.0.1', '::1', ...extra],
      ['server', 'client'],
    );
  const leaves: Leaf[] = [
    { name: 'apiserver', ca: 'ca', identity: serverIdentity('kube-apiserver', apiNames, ['server']) },
    {
      name: 'apiserver-kubelet-client',
      ca: 'ca',
      identity: clientIdentity('kube-apiserver-kubelet-client', ...kubeletClientGroups(settings.version)),
    },
    { name: 'front-proxy-client', ca: 'front-proxy-ca', identity: clientIdentity('front-proxy-client') },
    { name: 'etcd/server', ca: 'etcd/ca', identity: member(etcd.local.serverCertSANs) },
    { name: 'etcd/peer', ca: 'etcd/ca', identity: member(etcd.local.peerCertSANs) },
    { name: 'etcd/healthcheck-client', ca: 'etcd/ca', identity: clientIdentity('kube-etcd-healthcheck-client') },
    { name: 'apiserver-etcd-client', ca: 'etcd/ca', identity: clientIdentity('kube-apiserver-etcd-client') },
  ];
  return leaves.filter(({ ca }) => isOwn(settings, ca));
}

const pathOf = (settings: Settings, file: string) => posix.join(settings.kubeadm.certificatesDir, file);

export function pairPaths(settings: Settings, name: string): { cert: string; key: string } {
  return { cert: pathOf(settings, `${name}.crt`), key: pathOf(settings, `${name}.key`) };
}

/** The key comes first, so that a certificate on disk implies that its key was written. */
export function pairFiles(settings: Settings, name: string, pair: Pair): File[] {
  const paths = pairPaths(settings, name);
  return [
    { path: paths.key, content: pair.key, mode: 0o600 },
    { path: paths.cert, content: pair.cert, mode: 0o644 },
  ];
}

export function serviceAccountFiles(settings: Settings, keyPem: string, trusted = publicKeyOf(keyPem)): File[] {
  return [
    { path: pathOf(settings, 'sa.key'), content: keyPem, mode: 0o600 },
    { path: pathOf(settings, 'sa.pub'), content: trusted, mode: 0o600 },
  ];
}

/** During a rotation: both generations of the keys. */
export const keyringPath = (certificatesDir: string) => posix.join(certificatesDir, 'slipway-keyring.json');

/** During a rotation: the signing CA's certificate alone, since the controller manager will not sign with a bundle. */
export const signerPath = (certificatesDir: string) => posix.join(certificatesDir, 'slipway-signer.crt');

/** The files that all control-plane hosts share, each key before its public half. */
export function authorityPaths({ settings, rotation }: Pick<Site, 'settings' | 'rotation'>): string[] {
  const pairs = authoritiesOf(settings).map(({ name }) => pairPaths(settings, name));
  return [
    ...pairs.flatMap(({ key, cert }) => [key, cert]),
    pathOf(settings, 'sa.key'),
    pathOf(settings, 'sa.pub'),
    ...(settings.encryptSecrets ? [encryptionPath(settings)] : []),
    ...(rotation ? [keyringPath(settings.kubeadm.certificatesDir)] : []),
  ];
}
