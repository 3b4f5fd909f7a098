// kubeadm's kubeconfig files: whom each identifies and which API server it talks to.
import { parse, stringify } from 'yaml';
import { z } from 'zod';
import { hostPort } from '../../cluster/net.ts';
import { KUBELET_CLIENT_CERTIFICATE, KUBERNETES } from '../../cluster/paths.ts';
import type { Node, Settings } from '../../cluster/spec.ts';
import { atLeast } from '../../cluster/versions.ts';
import type { Endpoint, File } from '../output.ts';
import { ADMINS_GROUP, clientIdentity, kubeletIdentity } from './certificates.ts';
import type { Identity, Pair } from './x509.ts';

export interface Kubeconfig {
  name: string;
  path: string;
  server: string;
  identity: Identity;
}

export const KUBECONFIG_MODE = 0o600;

type Listener = Pick<Node, 'address' | 'bindPort'>;
type Kubelet = Listener & Pick<Node, 'name' | 'role'>;

const urlOf = ({ host, port }: Endpoint) => `https://${hostPort(host, port)}`;
const ownUrlOf = (node: Listener) => urlOf({ host: node.address, port: node.bindPort });

function entry(name: string, server: string, identity: Identity): Kubeconfig {
  return { name, path: `${KUBERNETES}/${name}`, server, identity };
}

/** Controllers use their own host's API server, which is never older than they are. */
export function kubeconfigsOf(node: Listener, endpoint: Endpoint): Kubeconfig[] {
  return [
    entry('admin.conf', urlOf(endpoint), clientIdentity('kubernetes-admin', ADMINS_GROUP)),
    entry('super-admin.conf', urlOf(endpoint), clientIdentity('kubernetes-super-admin', 'system:masters')),
    entry('controller-manager.conf', ownUrlOf(node), clientIdentity('system:kube-controller-manager')),
    entry('scheduler.conf', ownUrlOf(node), clientIdentity('system:kube-scheduler')),
  ];
}

/** A control-plane kubelet uses its own API server: on request before 1.33, then by default, and always from 1.35. */
export function kubeletEntryOf({ version, kubeadm }: Settings, node: Kubelet, endpoint: Endpoint): Kubeconfig {
  const localMode =
    atLeast(version, '1.35') || (kubeadm.featureGates.ControlPlaneKubeletLocalMode ?? atLeast(version, '1.33'));
  const server = node.role === 'control-plane' && localMode ? ownUrlOf(node) : urlOf(endpoint);
  return entry('kubelet.conf', server, kubeletIdentity(node.name));
}

interface Connection {
  clusterName: string;
  server: string;
  ca: string;
  user: string;
  namespace?: string;
}

const base64 = (text: string) => Buffer.from(text).toString('base64');

function textOf({ clusterName, server, ca, user, namespace }: Connection, credentials: Record<string, string>): string {
  const context = `${user}@${clusterName}`;
  const config = {
    apiVersion: 'v1',
    clusters: [{ cluster: { 'certificate-authority-data': base64(ca), server }, name: clusterName }],
    contexts: [{ context: { cluster: clusterName, namespace, user }, name: context }],
    'current-context': context,
    kind: 'Config',
    users: [{ name: user, user: credentials }],
  };
  // Kubernetes reads YAML 1.1, where a cluster called `on` or `no` needs quotes.
  return stringify(config, { version: '1.1', indentSeq: false, lineWidth: 0 });
}

export function kubeconfigText({ pair, ...connection }: Connection & { pair: Pair }): string {
  return textOf(connection, { 'client-certificate-data': base64(pair.cert), 'client-key-data': base64(pair.key) });
}

/** It points at the certificate that the kubelet rotates, so it never expires. */
export function kubeletKubeconfig(settings: Settings, node: Kubelet, endpoint: Endpoint, caPem: string): File {
  const { path, server, identity } = kubeletEntryOf(settings, node, endpoint);
  const content = textOf(
    { clusterName: settings.kubeadm.clusterName, server, ca: caPem, user: identity.commonName },
    { 'client-certificate': KUBELET_CLIENT_CERTIFICATE, 'client-key': KUBELET_CLIENT_CERTIFICATE },
  );
  return { path, content, mode: KUBECONFIG_MODE };
}

const pem = z.string().transform((data) => Buffer.from(data, 'base64').toString());
const name = z.string();
const kubeconfigSchema = z.object({
  'current-context': name,
  contexts: z.array(z.object({ name, context: z.object({ cluster: name, user: name }) })),
  clusters: z.array(
    z.object({ name, cluster: z.object({ server: z.string(), 'certificate-authority-data': pem.optional() }) }),
  ),
  users: z.array(
    z.object({ name, user: z.object({ 'client-certificate-data': pem, 'client-key-data': pem }).partial() }),
  ),
});

/** The current context, or undefined unless the text is a kubeconfig with its CA and credentials embedded. */
export function readKubeconfig(text: string): { server: string; ca: string; pair: Pair } | undefined {
  let config;
  try {
    config = kubeconfigSchema.parse(parse(text, { logLevel: 'error' }));
  } catch {
    // A parser's message would quote the text, which holds a key.
    return undefined;
  }
  const current = config['current-context'];
  const context = config.contexts.find((each) => each.name === current)?.context;
  const cluster = config.clusters.find((each) => each.name === context?.cluster)?.cluster;
  const user = config.users.find((each) => each.name === context?.user)?.user;
  const ca = cluster?.['certificate-authority-data'];
  const [cert, key] = [user?.['client-certificate-data'], user?.['client-key-data']];
  return cluster && ca && cert && key ? { server: cluster.server, ca, pair: { cert, key } } : undefined;
}
