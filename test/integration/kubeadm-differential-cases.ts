// The configurations on which Slipway and kubeadm are compared.
import { stringify } from 'yaml';

export interface Case {
  title: string;
  name?: string;
  address?: string;
  apiVersion?: 'v1beta3';
  bindPort?: number;
  registration?: object;
  init?: object;
  cluster?: object;
  kubelet?: object;
  kubeProxy?: object;
  /** By file name; several documents make several patches. */
  patches?: Record<string, unknown[]>;
  /** How many files kubeadm writes under /etc/kubernetes, if not 31. */
  files?: number;
  /** The releases to run it on; by default, all. */
  only?: string[];
}

const args = (...flags: string[]) =>
  flags.map((flag) => ({ name: flag.slice(0, flag.indexOf('=')), value: flag.slice(flag.indexOf('=') + 1) }));
const container = (name: string, fields: object) => ({ spec: { containers: [{ name, ...fields }] } });

export const CASES: Case[] = [
  { title: 'the defaults', cluster: { encryptionAlgorithm: undefined } },
  {
    title: 'several variables, some of which YAML would read as other types',
    cluster: { apiServer: { extraEnvs: args('ZONE=no', 'GOGC=050', 'LIMIT=1e3', 'AT=12:30', 'ZONE=on') } },
    // kubeadm 1.31 writes them in an order that changes from run to run.
    only: ['1.32.3', '1.33.4', '1.34.3'],
  },
  {
    title: 'a named endpoint, extra SANs, validity periods and capitals in the node name',
    name: 'ALLCAPS.horse',
    bindPort: 8443,
    cluster: {
      clusterName: 'prod',
      controlPlaneEndpoint: 'api.example.test:7443',
      certificateValidityPeriod: '720h0m0s',
      caCertificateValidityPeriod: '17520h0m0s',
      networking: { podSubnet: '10.244.0.0/16', serviceSubnet: '172.20.0.0/16', dnsDomain: 'prod.test' },
      apiServer: { certSANs: ['k8s.example.test', '*.apps.example.test', '192.0.2.9', '2001:db8::9'] },
      etcd: { local: { serverCertSANs: ['etcd.example.test'], peerCertSANs: ['192.0.2.10'] } },
    },
  },
  {
    title: 'an external etcd, with its files in folders of their own',
    cluster: {
      etcd: {
        external: {
          endpoints: ['https://192.0.2.5:2379', 'https://etcd.example.test:12379', 'https://[2001:db8::5]:2379'],
          ...{ caFile: '/etc/ssl/etcd/ca.pem', certFile: '/etc/etcd/client/api.pem', keyFile: '/etc/etcd/api-key.pem' },
        },
      },
    },
    files: 20,
    only: ['1.31.4', '1.34.3'],
  },
  {
    title: 'an external etcd without TLS',
    cluster: { etcd: { external: { endpoints: ['http://192.0.2.5:2379'] } } },
    files: 20,
    only: ['1.33.4'],
  },
  {
    title: 'IPv6',
    address: 'fd00:77::11',
    cluster: {
      controlPlaneEndpoint: '[fd00:77::1]:6443',
      networking: { podSubnet: 'fd00:244::/56', serviceSubnet: 'fd00:96::/112' },
      scheduler: { extraArgs: args('bind-address=::') },
    },
  },
  {
    title: 'dual-stack, an endpoint without a port, a mirror and other folders',
    bindPort: 6444,
    registration: { criSocket: 'unix:///var/run/crio/crio.sock' },
    cluster: {
      controlPlaneEndpoint: '192.0.2.1',
      imageRepository: 'mirror.example.test:5000/k8s',
      certificatesDir: '/etc/kubernetes/certs',
      networking: { podSubnet: '10.244.0.0/16,fd00:244::/56', serviceSubnet: '10.96.0.0/16,fd00:96::/112' },
      etcd: { local: { dataDir: '/var/lib/data/etcd', imageRepository: 'other.example.test', imageTag: '3.5.16-0' } },
      dns: { imageTag: 'v1.11.4' },
    },
  },
  {
    title: 'repeated extraArgs, volumes, variables and component configurations',
    registration: { kubeletExtraArgs: args('node-ip=192.0.2.77', 'v=2', 'node-labels=a=b,c=d') },
    init: { timeouts: { controlPlaneComponentHealthCheck: '6m5s' } },
    cluster: {
      apiServer: {
        extraArgs: args(
          'service-account-issuer=https://a.example.test',
          'authorization-mode=Node,RBAC,Webhook',
          'service-account-issuer=https://b.example.test',
          'enable-admission-plugins=LimitRanger,NamespaceExists',
          'oidc-username-prefix=oidc: #',
          'oidc-groups-prefix=',
        ),
        extraVolumes: [
          { name: 'audit', hostPath: '/var/log/audit', mountPath: '/audit', pathType: 'DirectoryOrCreate' },
          { name: 'ca-certs', hostPath: '/opt/certs', mountPath: '/etc/ssl/certs', readOnly: true },
        ],
        extraEnvs: [{ name: 'NODE', valueFrom: { fieldRef: { apiVersion: 'v1', fieldPath: 'spec.nodeName' } } }],
      },
      controllerManager: { extraArgs: args('bind-address=0.0.0.0', 'flex-volume-plugin-dir=/opt/flex') },
      scheduler: { extraArgs: args('bind-address=192.0.2.11'), extraEnvs: args('GOMAXPROCS=2') },
      etcd: {
        local: {
          extraArgs: args('listen-metrics-urls=http://0.0.0.0:2391,http://[::1]:2392', 'snapshot-count=5000'),
          extraEnvs: args('ETCD_LOG_LEVEL=warn'),
        },
      },
    },
    kubelet: {
      cgroupDriver: 'cgroupfs',
      maxPods: 200,
      failSwapOn: false,
      clusterDNS: ['169.254.20.10'],
      authentication: { webhook: { cacheTTL: '1m0s' } },
      evictionHard: { 'memory.available': '5%' },
    },
    kubeProxy: { mode: 'nftables', conntrack: { maxPerCore: 0 }, clientConnection: { qps: 10 } },
  },
  {
    title: 'patches of all three types, and an authorization file',
    cluster: {
      apiServer: { extraArgs: args('authorization-config=/etc/kubernetes/authz.yaml') },
    },
    patches: {
      'kube-apiserver0+strategic.yaml': [
        container('kube-apiserver', { securityContext: { privileged: true }, livenessProbe: null }),
        container('kube-apiserver', { volumeMounts: [{ name: 'scratch', mountPath: '/scratch' }] }),
        { spec: { volumes: [{ name: 'k8s-certs' }, { name: 'scratch', emptyDir: { medium: 'Memory' } }] } },
      ],
      'kube-apiserver1+json.json': [
        [
          { op: 'add', path: '/spec/containers/0/command/-', value: '--profiling=false' },
          { op: 'replace', path: '/spec/containers/0/command/2', value: '--allow-privileged=false' },
          { op: 'replace', path: '/spec/hostname', value: 'absent-before' },
          { op: 'test', path: '/spec/hostNetwork', value: true },
          { op: 'copy', from: '/metadata/name', path: '/metadata/labels/example.test~1name' },
          { op: 'remove', path: '/spec/securityContext' },
        ],
      ],
      'kube-controller-manager.yaml': [
        container('sidecar', { image: 'example.test/sidecar:1', resources: { requests: { cpu: '5m' } } }),
        container('kube-controller-manager', {
          volumeMounts: [{ mountPath: '/usr/libexec/kubernetes/kubelet-plugins/volume/exec', $patch: 'delete' }],
          resources: { $patch: 'replace', limits: { memory: '1Gi' } },
        }),
        {
          spec: {
            volumes: [
              { name: 'flexvolume-dir', $patch: 'delete' },
              { name: 'ca-certs', $retainKeys: ['name', 'emptyDir'], emptyDir: { medium: 'Memory' } },
            ],
          },
        },
      ],
      'kube-scheduler+merge.yaml': [
        { metadata: { labels: { tier: null, team: 'on' } }, spec: { tolerations: [{ operator: 'Exists' }] } },
      ],
      'etcd.yaml': [
        container('etcd', { env: args('A=1', 'B=2', 'C=3') }),
        container('etcd', { env: args('C=4', 'D=5', 'A=6') }),
        container('etcd', { volumeMounts: [{ $patch: 'replace' }, { name: 'etcd-data', mountPath: '/data' }] }),
        { spec: { '$setElementOrder/volumes': [{ name: 'etcd-data' }, { name: 'etcd-certs' }] } },
      ],
      'kubeletconfiguration+strategic.yaml': [{ maxPods: 50, clusterDNS: ['192.0.2.53'] }],
      'kubeletconfiguration1+json.json': [[{ op: 'replace', path: '/syncFrequency', value: '30s' }]],
      'corednsdeployment.yaml': [
        {
          spec: {
            replicas: 3,
            template: container('coredns', {
              resources: { limits: { cpu: 0.5, memory: '1024Mi' }, requests: { cpu: '1000m', memory: '0.5Gi' } },
              volumeMounts: [{ mountPath: '/etc/coredns', readOnly: false }],
            }),
          },
        },
      ],
    },
  },
  {
    title: 'v1beta3, without the addons',
    apiVersion: 'v1beta3',
    registration: { kubeletExtraArgs: { v: '2', 'max-pods': '90' } },
    init: { skipPhases: ['addon/kube-proxy', 'addon/coredns'] },
    cluster: {
      encryptionAlgorithm: undefined,
      featureGates: { PublicKeysECDSA: true },
      apiServer: { timeoutForControlPlane: '4m0s', extraArgs: { 'audit-log-maxage': '7', profiling: 'false' } },
      etcd: { local: { extraArgs: { 'quota-backend-bytes': '8589934592' } } },
    },
  },
];

export const nameOf = (sample: Case) => sample.name ?? 'cp-1';
export const addressOf = (sample: Case) => sample.address ?? '192.0.2.11';

export const documents = (list: unknown[]) => list.map((item) => stringify(item, { version: '1.1' })).join('---\n');

/** A plain kubeadm file, which both programs read. */
export function configurationOf(sample: Case, version: string, patchFolder: string): string {
  const apiVersion = `kubeadm.k8s.io/${sample.apiVersion ?? 'v1beta4'}`;
  const init = {
    apiVersion,
    kind: 'InitConfiguration',
    localAPIEndpoint: { advertiseAddress: addressOf(sample), bindPort: sample.bindPort },
    nodeRegistration: { name: nameOf(sample), ...sample.registration },
    patches: sample.patches && { directory: patchFolder },
    ...sample.init,
  };
  const cluster = {
    apiVersion,
    kind: 'ClusterConfiguration',
    kubernetesVersion: `v${version}`,
    encryptionAlgorithm: 'ECDSA-P256',
    ...sample.cluster,
  };
  const kubelet = { apiVersion: 'kubelet.config.k8s.io/v1beta1', kind: 'KubeletConfiguration', ...sample.kubelet };
  const proxy = { apiVersion: 'kubeproxy.config.k8s.io/v1alpha1', kind: 'KubeProxyConfiguration', ...sample.kubeProxy };
  return documents([init, cluster, ...(sample.kubelet ? [kubelet] : []), ...(sample.kubeProxy ? [proxy] : [])]);
}
