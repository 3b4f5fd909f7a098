// What the differential test describes. No controller runs, so each status is given.
const object = (kind: string, name: string, rest = {}, metadata = {}, apiVersion = 'v1') => ({
  apiVersion,
  kind,
  metadata: { name, ...metadata },
  ...rest,
});
const inShop = (kind: string, name: string, rest = {}, metadata = {}, apiVersion = 'v1') =>
  object(kind, name, rest, { namespace: 'shop', ...metadata }, apiVersion);

const THEN = '2025-03-01T10:00:00Z';
const secretRef = { name: 'storage-login', namespace: 'vault' };

const volume = (name: string, source: object, status = { phase: 'Available' }) =>
  object(
    'PersistentVolume',
    name,
    { spec: { capacity: { storage: '5Gi' }, accessModes: ['ReadOnlyMany', 'ReadWriteOnce'], ...source }, status },
    { finalizers: ['kubernetes.io/pv-protection', 'example.test/hold'] },
  );
const policy = (name: string, spec: object) => inShop('NetworkPolicy', name, { spec }, {}, 'networking.k8s.io/v1');
const budget = (name: string, spec: object, disruptionsAllowed = 0) => {
  const status = { disruptionsAllowed, currentHealthy: 1, desiredHealthy: 2, expectedPods: 3, observedGeneration: 1 };
  return inShop('PodDisruptionBudget', name, { spec, status }, {}, 'policy/v1');
};
const expression = (key: string, operator: string, ...values: string[]) => ({ key, operator, values });
const owner = (kind: string, name: string, controller: boolean) => ({
  ...{ apiVersion: 'apps/v1', kind, name, controller },
  uid: `uid-${name}`,
});
const containerStatus = (name: string, rest: object) => ({ name, image: 'db:1', imageID: '', ready: false, ...rest });

export const BUDGETS = [
  budget('quorum', { minAvailable: 2, selector: { matchLabels: { app: 'db' } } }),
  budget('all', { maxUnavailable: '25%', selector: {} }, 1),
  budget('nobody', { minAvailable: 1 }),
  budget('others', { minAvailable: 1, selector: { matchExpressions: [expression('app', 'NotIn', 'db', 'cache')] } }),
  budget('untiered', { minAvailable: 1, selector: { matchExpressions: [expression('tier', 'DoesNotExist')] } }),
  budget('tiered', {
    minAvailable: 1,
    selector: { matchExpressions: [expression('tier', 'Exists'), expression('app', 'In', 'web', 'db')] },
  }),
];

export const OBJECTS = [
  object(
    'Namespace',
    'shop',
    {},
    { labels: { 'pod-security.kubernetes.io/enforce': 'privileged', 'pod-security.kubernetes.io/audit': 'baseline' } },
  ),
  object('PriorityClass', 'vital', { value: 9000 }, {}, 'scheduling.k8s.io/v1'),
  object(
    'Node',
    'n1',
    {
      spec: {
        unschedulable: true,
        providerID: 'metal://rack-4/n1',
        podCIDRs: ['10.244.1.0/24', 'fd00:1::/64'],
        taints: [
          { key: 'gpu', value: 'big', effect: 'PreferNoSchedule' },
          { key: 'drill', effect: 'NoExecute' },
        ],
      },
      status: {
        conditions: [
          { type: 'DiskPressure', status: 'True', reason: 'Full', message: 'no room', lastTransitionTime: THEN },
          { type: 'Ready', status: 'False', reason: 'KubeletNotReady', message: 'no CNI', lastTransitionTime: THEN },
        ],
        addresses: [{ type: 'InternalIP', address: '192.0.2.11' }],
        nodeInfo: {
          kubeletVersion: 'v1.34.3',
          kubeProxyVersion: 'v1.33.4',
          kernelVersion: '6.12.0',
          containerRuntimeVersion: 'containerd://1.7.24',
          osImage: 'Debian 13',
        },
      },
    },
    {
      labels: {
        'node-role.kubernetes.io/storage': '',
        'node-role.kubernetes.io/control-plane': '',
        'kubernetes.io/role': 'edge',
      },
    },
  ),
  object('Node', 'bare'),
  inShop(
    'Pod',
    'db-0',
    {
      spec: {
        nodeName: 'n1',
        priorityClassName: 'vital',
        initContainers: [{ name: 'prepare', image: 'db:1', securityContext: { privileged: true } }],
        containers: [
          { name: 'db', image: 'db:1', securityContext: { allowPrivilegeEscalation: false } },
          { name: 'proxy', image: 'db:1' },
        ],
        volumes: [{ name: 'data', persistentVolumeClaim: { claimName: 'data' } }],
      },
      status: {
        phase: 'Running',
        initContainerStatuses: [containerStatus('prepare', { state: { terminated: { exitCode: 0, reason: 'Done' } } })],
        containerStatuses: [
          containerStatus('db', {
            restartCount: 7,
            state: { waiting: { reason: 'CrashLoopBackOff' } },
            lastState: { terminated: { exitCode: 137, reason: 'OOMKilled' } },
          }),
          containerStatus('proxy', { ready: true, state: { running: { startedAt: THEN } } }),
        ],
      },
    },
    {
      labels: { app: 'db', tier: 'back' },
      ownerReferences: [owner('Deployment', 'bystander', false), owner('StatefulSet', 'db', true)],
    },
  ),
  inShop(
    'Pod',
    'loose',
    {
      spec: {
        nodeName: 'bare',
        containers: [{ name: 'main', image: 'db:1', env: [{ name: 'LOGIN', value: 'open-sesame' }] }],
      },
    },
    { annotations: { note: 'a\u001b[2Jb\u009b31m\nPriority: 1\u202e' } },
  ),
  volume(
    'rbd',
    { rbd: { monitors: ['mon:6789'], image: 'disk', secretRef }, claimRef: { namespace: 'shop', name: 'data' } },
    { phase: 'Bound' },
  ),
  volume('iscsi', { iscsi: { targetPortal: 'san:3260', iqn: 'iqn.2001-04.test.example:disk', lun: 1, secretRef } }),
  volume('cephfs', { cephfs: { monitors: ['mon:6789'], secretRef } }),
  volume('azure', { azureFile: { shareName: 'share', secretName: 'storage-login', secretNamespace: 'vault' } }),
  volume('csi', { csi: { driver: 'disk.example.test', volumeHandle: 'vol-1', nodeStageSecretRef: secretRef } }),
  volume('nfs', { nfs: { server: 'filer', path: '/export' } }),
  inShop(
    'PersistentVolumeClaim',
    'data',
    {
      spec: { volumeName: 'rbd', accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
      status: { phase: 'Bound', accessModes: ['ReadWriteOnce'], capacity: { storage: '5Gi' } },
    },
    { finalizers: ['kubernetes.io/pvc-protection'] },
  ),
  policy('rules', {
    podSelector: { matchLabels: { app: 'db' } },
    policyTypes: ['Ingress', 'Egress'],
    ingress: [
      {
        ports: [{ port: 5432 }, { port: 'metrics', protocol: 'UDP' }],
        from: [
          { ipBlock: { cidr: '10.0.0.0/8', except: ['10.1.0.0/16', '10.2.0.0/16'] } },
          { namespaceSelector: { matchLabels: { team: 'a' } }, podSelector: { matchLabels: { app: 'web' } } },
        ],
      },
      {},
    ],
    egress: [
      { ports: [{ port: 8000, endPort: 8100 }], to: [{ ipBlock: { cidr: 'fd00::/8', except: ['fd00:1::/32'] } }] },
      { to: [{ namespaceSelector: {} }] },
    ],
  }),
  policy('closed', { podSelector: {}, policyTypes: ['Ingress'] }),
  inShop('Service', 'db', {
    spec: {
      type: 'NodePort',
      selector: { app: 'db', tier: 'back' },
      ports: [
        { name: 'sql', port: 5432, targetPort: 'postgres' },
        { name: 'stats', port: 80, targetPort: 9187, protocol: 'UDP' },
      ],
    },
  }),
  inShop(
    'EndpointSlice',
    'db-1',
    {
      addressType: 'IPv4',
      ports: [
        { name: 'sql', port: 15432 },
        { name: 'stats', port: 9187, protocol: 'UDP' },
      ],
      endpoints: [{ addresses: ['10.244.1.5'] }, { addresses: ['10.244.1.6'], conditions: { ready: false } }],
    },
    { labels: { 'kubernetes.io/service-name': 'db' } },
    'discovery.k8s.io/v1',
  ),
  inShop('Secret', 'registry', { stringData: { login: 'open-sesame' } }),
  inShop('ServiceAccount', 'db', {
    imagePullSecrets: [{ name: 'registry' }, { name: 'lost' }],
    secrets: [{ name: 'registry' }],
  }),
  ...BUDGETS,
];

export function eventOn(kind: string, { name, namespace, uid }, reason: string, rest = {}) {
  const fields = { type: 'Warning', reason, message: `${reason} happened`, source: { component: 'kubelet' } };
  const times = { firstTimestamp: THEN, lastTimestamp: THEN, count: 3 };
  const involvedObject = { apiVersion: 'v1', kind, name, namespace, uid };
  const metadata = { namespace: namespace ?? 'default' };
  return object('Event', `${name}.${reason.toLowerCase()}`, { involvedObject, ...fields, ...times, ...rest }, metadata);
}
