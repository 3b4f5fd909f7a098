// kube-proxy, which makes Services reachable on every node.
import { createHash } from 'node:crypto';
import { canonical, type JsonObject } from '../cluster/json.ts';
import { hostPort, isIpv6 } from '../cluster/net.ts';
import { type Settings, type Patch } from '../cluster/spec.ts';
import { atLeast, imagesOf } from '../cluster/versions.ts';
import { dnsAddress } from './coredns.ts';
import { withDefaults } from './defaults.ts';
import { type ApiObject, configMap, type Endpoint, SYSTEM_NAMESPACE } from './output.ts';
import { BOOTSTRAPPERS, readableBy, serviceAccount } from './rbac.ts';
import { patchedWorkload } from './workload.ts';
import { yamlText } from './yaml.ts';

const NAME = 'kube-proxy';
const FOLDER = '/var/lib/kube-proxy';
const ACCOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';

function configuration(settings: Settings): JsonObject {
  return {
    ...withDefaults(settings.kubeProxy, {
      // The API servers' addresses are of the family of the first service subnet.
      bindAddress: isIpv6(dnsAddress(settings)) ? '::' : '0.0.0.0',
      clientConnection: { kubeconfig: `${FOLDER}/kubeconfig.conf` },
      clusterCIDR: settings.kubeadm.networking.podSubnet,
      ...(atLeast(settings.version, '1.37') && { mode: 'iptables' }),
    }),
    apiVersion: 'kubeproxy.config.k8s.io/v1alpha1',
    kind: 'KubeProxyConfiguration',
  };
}

/** It names the endpoint because the `kubernetes` Service does not work until kube-proxy does. */
function kubeconfig({ host, port }: Endpoint): JsonObject {
  const name = 'default';
  const cluster = { server: `https://${hostPort(host, port)}`, 'certificate-authority': `${ACCOUNT}/ca.crt` };
  return {
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [{ name, cluster }],
    contexts: [{ name, context: { cluster: name, namespace: name, user: name } }],
    'current-context': name,
    users: [{ name, user: { tokenFile: `${ACCOUNT}/token` } }],
  };
}

function daemonSet(settings: Settings, revision: string): ApiObject {
  const labels = { 'k8s-app': NAME };
  const container: JsonObject = {
    name: NAME,
    image: imagesOf(settings)[NAME],
    imagePullPolicy: 'IfNotPresent',
    command: ['/usr/local/bin/kube-proxy', `--config=${FOLDER}/config.conf`, '--hostname-override=$(NODE_NAME)'],
    env: [{ name: 'NODE_NAME', valueFrom: { fieldRef: { fieldPath: 'spec.nodeName' } } }],
    securityContext: { privileged: true },
    volumeMounts: [
      { name: NAME, mountPath: FOLDER },
      { name: 'xtables-lock', mountPath: '/run/xtables.lock' },
      { name: 'lib-modules', mountPath: '/lib/modules', readOnly: true },
    ],
  };
  const pod: JsonObject = {
    containers: [container],
    hostNetwork: true,
    nodeSelector: { 'kubernetes.io/os': 'linux' },
    priorityClassName: 'system-node-critical',
    serviceAccountName: NAME,
    tolerations: [{ operator: 'Exists' }],
    volumes: [
      { name: NAME, configMap: { name: NAME } },
      { name: 'xtables-lock', hostPath: { path: '/run/xtables.lock', type: 'FileOrCreate' } },
      { name: 'lib-modules', hostPath: { path: '/lib/modules' } },
    ],
  };
  return {
    apiVersion: 'apps/v1',
    kind: 'DaemonSet',
    metadata: { name: NAME, namespace: SYSTEM_NAMESPACE, labels },
    spec: {
      selector: { matchLabels: labels },
      updateStrategy: { type: 'RollingUpdate' },
      template: { metadata: { labels, annotations: { 'slipway.io/revision': revision } }, spec: pod },
    },
  };
}

/** In an order in which they can be applied; none if the addon is disabled. A new configuration rolls the pods. */
export function kubeProxyObjects(settings: Settings, endpoint: Endpoint, patches: Patch[] = []): ApiObject[] {
  if (settings.kubeadm.proxy.disabled) return [];
  const data = { 'config.conf': yamlText(configuration(settings)), 'kubeconfig.conf': yamlText(kubeconfig(endpoint)) };
  const revision = createHash('sha256').update(canonical(data)).digest('hex').slice(0, 16);
  return [
    ...readableBy(configMap(NAME, data, { labels: { app: NAME } }), NAME, [BOOTSTRAPPERS]),
    ...serviceAccount(NAME, 'kubeadm:node-proxier', 'system:node-proxier'),
    patchedWorkload(daemonSet(settings, revision), 'kubeproxydaemonset', patches),
  ];
}
