// The cluster's DNS server.
import { type JsonObject } from '../cluster/json.ts';
import { nthAddress, subnetsOf } from '../cluster/net.ts';
import type { Patch, Settings } from '../cluster/spec.ts';
import { atLeast, corednsVersionOf, imagesOf } from '../cluster/versions.ts';
import { type ApiObject, configMap, SYSTEM_NAMESPACE } from './output.ts';
import { clusterRole, serviceAccount } from './rbac.ts';
import { patchedWorkload } from './workload.ts';

const LABELS = { 'k8s-app': 'kube-dns' };
const PORTS = [
  { name: 'dns', port: 53, protocol: 'UDP' },
  { name: 'dns-tcp', port: 53, protocol: 'TCP' },
  { name: 'metrics', port: 9153, protocol: 'TCP' },
];
const LIVENESS = { name: 'liveness-probe', port: 8080, protocol: 'TCP' };
const READINESS = { name: 'readiness-probe', port: 8181, protocol: 'TCP' };

/** The tenth address of the first service subnet. */
export function dnsAddress({ kubeadm: { networking } }: Settings): string {
  const [primary = networking.serviceSubnet] = subnetsOf(networking.serviceSubnet);
  return nthAddress(primary, 10);
}

export function corefile(settings: Settings): string {
  const domain = settings.kubeadm.networking.dnsDomain;
  // kubeadm stops caching the cluster's own names in 1.32. A CoreDNS without the option would refuse to start.
  const uncached = atLeast(settings.version, '1.32') && atLeast(corednsVersionOf(settings), '1.9.4');
  const plugins = [
    ['errors'],
    ['health', 'lameduck 5s'],
    ['ready'],
    [`kubernetes ${domain} in-addr.arpa ip6.arpa`, 'pods insecure', 'fallthrough in-addr.arpa ip6.arpa', 'ttl 30'],
    ['prometheus :9153'],
    ['forward . /etc/resolv.conf', 'max_concurrent 1000'],
    ['cache 30', ...(uncached ? [`disable success ${domain}`, `disable denial ${domain}`] : [])],
    ['loop'],
    ['reload'],
    ['loadbalance'],
  ];
  const lines = plugins.flatMap(([plugin = '', ...options]) =>
    options.length === 0 ? plugin : [`${plugin} {`, ...options.map((option) => `   ${option}`), '}'],
  );
  return `.:53 {\n${lines.map((line) => `    ${line}\n`).join('')}}\n`;
}

function container(settings: Settings): JsonObject {
  const named = atLeast(settings.version, '1.34');
  const get = (path: string, { name, port }: typeof LIVENESS) => ({ path, port: named ? name : port, scheme: 'HTTP' });
  const ports = named ? [...PORTS, LIVENESS, READINESS] : PORTS;
  return {
    name: 'coredns',
    image: imagesOf(settings).coredns,
    imagePullPolicy: 'IfNotPresent',
    args: ['-conf', '/etc/coredns/Corefile'],
    ports: ports.map(({ name, port, protocol }) => ({ name, containerPort: port, protocol })),
    resources: { limits: { memory: '170Mi' }, requests: { cpu: '100m', memory: '70Mi' } },
    volumeMounts: [{ name: 'config-volume', mountPath: '/etc/coredns', readOnly: true }],
    livenessProbe: {
      httpGet: get('/health', LIVENESS),
      initialDelaySeconds: 60,
      timeoutSeconds: 5,
      successThreshold: 1,
      failureThreshold: 5,
    },
    readinessProbe: { httpGet: get('/ready', READINESS) },
    securityContext: {
      allowPrivilegeEscalation: false,
      capabilities: { add: ['NET_BIND_SERVICE'], drop: ['ALL'] },
      readOnlyRootFilesystem: true,
    },
  };
}

function deployment(settings: Settings, patches: Patch[]): ApiObject {
  const type = { apiVersion: 'apps/v1', kind: 'Deployment' };
  const identity = { name: 'coredns', namespace: SYSTEM_NAMESPACE };
  const podAffinityTerm = {
    labelSelector: { matchExpressions: [{ key: 'k8s-app', operator: 'In', values: ['kube-dns'] }] },
    topologyKey: 'kubernetes.io/hostname',
  };
  const pod: JsonObject = {
    containers: [container(settings)],
    affinity: {
      podAntiAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 100, podAffinityTerm }] },
    },
    dnsPolicy: 'Default',
    nodeSelector: { 'kubernetes.io/os': 'linux' },
    priorityClassName: 'system-cluster-critical',
    serviceAccountName: 'coredns',
    tolerations: [
      { key: 'CriticalAddonsOnly', operator: 'Exists' },
      { key: 'node-role.kubernetes.io/control-plane', effect: 'NoSchedule' },
    ],
    volumes: [
      { name: 'config-volume', configMap: { name: 'coredns', items: [{ key: 'Corefile', path: 'Corefile' }] } },
    ],
  };
  const plain = {
    ...type,
    metadata: { ...identity, labels: LABELS },
    spec: {
      replicas: 2,
      selector: { matchLabels: { ...LABELS } },
      strategy: { type: 'RollingUpdate', rollingUpdate: { maxUnavailable: 1 } },
      template: { metadata: { labels: { ...LABELS } }, spec: pod },
    },
  };
  return patchedWorkload(plain, 'corednsdeployment', patches);
}

function service(settings: Settings): ApiObject {
  return {
    apiVersion: 'v1',
    kind: 'Service',
    metadata: {
      name: 'kube-dns',
      namespace: SYSTEM_NAMESPACE,
      labels: { ...LABELS, 'kubernetes.io/cluster-service': 'true', 'kubernetes.io/name': 'CoreDNS' },
      annotations: { 'prometheus.io/port': '9153', 'prometheus.io/scrape': 'true' },
    },
    spec: {
      clusterIP: dnsAddress(settings),
      ports: PORTS.map((port) => ({ ...port, targetPort: port.port })),
      selector: LABELS,
    },
  };
}

/** In an order in which they can be applied; none if the addon is disabled. */
export function corednsObjects(settings: Settings, patches: Patch[]): ApiObject[] {
  if (settings.kubeadm.dns.disabled) return [];
  const verbs = ['list', 'watch'];
  return [
    configMap('coredns', { Corefile: corefile(settings) }),
    clusterRole('system:coredns', [
      { apiGroups: [''], resources: ['endpoints', 'services', 'pods', 'namespaces'], verbs },
      { apiGroups: ['discovery.k8s.io'], resources: ['endpointslices'], verbs },
    ]),
    ...serviceAccount('coredns', 'system:coredns', 'system:coredns'),
    deployment(settings, patches),
    service(settings),
  ];
}
