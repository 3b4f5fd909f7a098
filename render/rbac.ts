// Who may do what: administrators, and nodes that join or renew their certificates.
import type { JsonObject } from '../cluster/json.ts';
import { hostPort } from '../cluster/net.ts';
import { type ApiObject, configMap, type Endpoint, SYSTEM_NAMESPACE } from './output.ts';
import { yamlText } from './yaml.ts';

const apiGroup = 'rbac.authorization.k8s.io';
const apiVersion = `${apiGroup}/v1`;

const group = (name: string) => ({ apiGroup, kind: 'Group', name });
const user = (name: string) => ({ apiGroup, kind: 'User', name });

export const NODES = group('system:nodes');
export const BOOTSTRAPPERS = group('system:bootstrappers:kubeadm:default-node-token');

export function clusterRole(name: string, rules: JsonObject[]): ApiObject {
  return { apiVersion, kind: 'ClusterRole', metadata: { name }, rules };
}

function clusterRoleBinding(name: string, role: string, subject: JsonObject): ApiObject {
  const roleRef = { apiGroup, kind: 'ClusterRole', name: role };
  return { apiVersion, kind: 'ClusterRoleBinding', metadata: { name }, roleRef, subjects: [subject] };
}

/** A service account in kube-system, and its binding to a cluster role. */
export function serviceAccount(name: string, binding: string, role: string): ApiObject[] {
  const account = { name, namespace: SYSTEM_NAMESPACE };
  return [
    { apiVersion: 'v1', kind: 'ServiceAccount', metadata: account },
    clusterRoleBinding(binding, role, { kind: 'ServiceAccount', ...account }),
  ];
}

/** The ConfigMap, followed by a role and a binding of the given name that let the subjects read it. */
export function readableBy(map: ApiObject, name: string, subjects: JsonObject[]): ApiObject[] {
  const metadata = { name, namespace: map.metadata.namespace };
  const rules = [{ apiGroups: [''], resources: ['configmaps'], resourceNames: [map.metadata.name], verbs: ['get'] }];
  return [
    map,
    { apiVersion, kind: 'Role', metadata, rules },
    { apiVersion, kind: 'RoleBinding', metadata, roleRef: { apiGroup, kind: 'Role', name }, subjects },
  ];
}

/** What gives admin.conf its rights. */
export function adminBinding(): ApiObject {
  return clusterRoleBinding('kubeadm:cluster-admins', 'cluster-admin', group('kubeadm:cluster-admins'));
}

/** The same for every supported version. */
export function bootstrapObjects(endpoint: Endpoint, caPem: string): ApiObject[] {
  const cluster = {
    server: `https://${hostPort(endpoint.host, endpoint.port)}`,
    'certificate-authority-data': Buffer.from(caPem).toString('base64'),
  };
  const kubeconfig = yamlText({ apiVersion: 'v1', kind: 'Config', clusters: [{ name: '', cluster }] });
  const clusterInfo = configMap('cluster-info', { kubeconfig }, { namespace: 'kube-public' });
  const requests = 'system:certificates.k8s.io:certificatesigningrequests';
  return [
    clusterRole('kubeadm:get-nodes', [{ apiGroups: [''], resources: ['nodes'], verbs: ['get'] }]),
    clusterRoleBinding('kubeadm:get-nodes', 'kubeadm:get-nodes', BOOTSTRAPPERS),
    clusterRoleBinding('kubeadm:kubelet-bootstrap', 'system:node-bootstrapper', BOOTSTRAPPERS),
    clusterRoleBinding('kubeadm:node-autoapprove-bootstrap', `${requests}:nodeclient`, BOOTSTRAPPERS),
    clusterRoleBinding('kubeadm:node-autoapprove-certificate-rotation', `${requests}:selfnodeclient`, NODES),
    // From 1.35.5 this user has no group, and `logs` and `exec` depend on the binding. Before, it grants nothing
    // that the group does not, and it is in place when an upgrade renews the certificate.
    clusterRoleBinding(
      'kubeadm:apiserver-kubelet-client',
      'system:kubelet-api-admin',
      user('kube-apiserver-kubelet-client'),
    ),
    ...readableBy(clusterInfo, 'kubeadm:bootstrap-signer-clusterinfo', [user('system:anonymous')]),
  ];
}
