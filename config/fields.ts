// What Slipway does with each of kubeadm's fields. The table in docs/cluster-file.md is generated from this one,
// and a test holds that every field of every schema falls under a row.
import type { Json } from '../cluster/json.ts';

export interface FieldRule {
  kinds: string[];
  /** A row covers all that lies under its paths. */
  paths: string[];
  treatment: 'honoured' | 'warned' | 'refused';
  /** For a warning or refusal, its message. */
  note: string;
  fix?: string;
  /** The one value that draws no warning or refusal. */
  unless?: Json;
  /** The only API version that has the field. */
  only?: 'v1beta3' | 'v1beta4';
}

const INIT = 'InitConfiguration';
const JOIN = 'JoinConfiguration';
const BOTH = `${INIT} ${JOIN}`;
const CLUSTER = 'ClusterConfiguration';
const KUBELET = 'KubeletConfiguration';
const PROXY = 'KubeProxyConfiguration';

const rule =
  (treatment: FieldRule['treatment']) =>
  (kinds: string, paths: string, note: string, more: Partial<FieldRule> = {}): FieldRule => ({
    kinds: kinds.split(' '),
    paths: paths.split(' '),
    treatment,
    note,
    ...more,
  });
const [honoured, warned, refused] = [rule('honoured'), rule('warned'), rule('refused')];
const under = (parent: string, names: string) => names.replace(/\S+/g, `${parent}.$&`);
const v4 = { only: 'v1beta4' } as const;

export const FIELD_RULES: FieldRule[] = [
  honoured(CLUSTER, 'kubernetesVersion', 'Must be exact in a cluster file.'),
  honoured(CLUSTER, 'controlPlaneEndpoint', 'Required with several control-plane hosts.'),
  honoured(CLUSTER, 'clusterName imageRepository networking dns.imageRepository dns.imageTag', 'As in kubeadm.'),
  honoured(CLUSTER, 'certificatesDir etcd.local.dataDir', 'Must be a folder that `reset` can safely delete.'),
  honoured(CLUSTER, 'encryptionAlgorithm certificateValidityPeriod caCertificateValidityPeriod', 'As in kubeadm.', v4),
  honoured(CLUSTER, 'dns.disabled proxy', 'As in kubeadm.', v4),
  honoured(CLUSTER, 'featureGates', 'Gate by gate: see below.'),
  honoured(CLUSTER, under('apiServer', 'extraArgs extraVolumes certSANs'), 'As in kubeadm.'),
  honoured(
    CLUSTER,
    `${under('controllerManager', 'extraArgs extraVolumes')} ${under('scheduler', 'extraArgs extraVolumes')}`,
    'As in kubeadm.',
  ),
  honoured(
    CLUSTER,
    'apiServer.extraEnvs controllerManager.extraEnvs scheduler.extraEnvs etcd.local.extraEnvs',
    'As in kubeadm.',
    v4,
  ),
  honoured(CLUSTER, 'apiServer.timeoutForControlPlane', 'Read as `timeouts.controlPlaneComponentHealthCheck`.', {
    only: 'v1beta3',
    fix: 'Set timeouts.controlPlaneComponentHealthCheck in InitConfiguration.',
  }),
  honoured(CLUSTER, under('etcd.local', 'imageRepository imageTag serverCertSANs peerCertSANs'), 'As in kubeadm.'),
  honoured(CLUSTER, 'etcd.local.extraArgs', 'Except for the flags that decide membership: see below.'),
  honoured(
    CLUSTER,
    under('etcd.external', 'endpoints caFile certFile keyFile'),
    'As in kubeadm. The files are paths on the control-plane hosts.',
  ),
  warned(CLUSTER, 'etcd.external.httpEndpoints', 'Not used: health is checked at `endpoints`.', v4),

  honoured(INIT, 'localAPIEndpoint', 'The address picks one host; the port is for all control-plane hosts.'),
  honoured(JOIN, 'controlPlane.localAPIEndpoint', 'The address picks one host; the port is for all that join.'),
  honoured(BOTH, 'nodeRegistration.name', 'For the one host that the document matches.'),
  honoured(
    BOTH,
    under('nodeRegistration', 'criSocket taints kubeletExtraArgs ignorePreflightErrors imagePullPolicy'),
    'Defaults for hosts.',
  ),
  honoured(BOTH, 'patches', 'The folder is read on this machine, not on the hosts.'),
  honoured(BOTH, 'skipPhases', 'For the whole cluster, and only some phases: see below.'),
  honoured(
    BOTH,
    under('timeouts', 'controlPlaneComponentHealthCheck kubeletHealthCheck kubernetesAPICall etcdAPICall tlsBootstrap'),
    'For the whole cluster. If documents differ, the longest holds.',
    v4,
  ),
  warned(BOTH, 'timeouts.discovery', 'Not used: hosts get the CA over SSH, so there is no discovery.', {
    ...v4,
    unless: '5m0s',
  }),
  warned(BOTH, 'timeouts.upgradeManifests', 'Not used: an upgrade waits for `controlPlaneComponentHealthCheck`.', {
    ...v4,
    unless: '5m0s',
  }),
  warned(BOTH, 'nodeRegistration.imagePullSerial', 'Not used: Slipway decides how images are pulled.', {
    ...v4,
    unless: true,
  }),
  refused(BOTH, 'dryRun', 'This field does not make `apply` a dry run.', {
    ...v4,
    unless: false,
    fix: 'Remove it, and use `slipway plan`.',
  }),
  warned(INIT, 'bootstrapTokens', 'Not used: each join gets a credential of its own.', {
    fix: 'Remove it: a token is a secret.',
  }),
  warned(JOIN, 'discovery', 'Not used: each join gets the CA and a credential of its own.', {
    fix: 'Remove it: a token is a secret.',
  }),
  warned(INIT, 'certificateKey', 'Not used: CA keys are never uploaded to the cluster.', {
    fix: 'Remove it: it is a secret.',
  }),
  warned(JOIN, 'controlPlane.certificateKey', 'Not used: CA keys are never uploaded to the cluster.', {
    fix: 'Remove it: it is a secret.',
  }),
  warned(JOIN, 'caCertPath', 'Not used: the CA is written where kubeadm puts it by default.', {
    unless: '/etc/kubernetes/pki/ca.crt',
  }),

  refused(KUBELET, 'staticPodPath', 'The control plane runs from `/etc/kubernetes/manifests`.', {
    unless: '/etc/kubernetes/manifests',
  }),
  refused(KUBELET, 'registerNode', 'A join waits for the kubelet to register its Node.', { unless: true }),
  refused(KUBELET, 'runOnce', 'The kubelet must keep running.', { unless: false }),
  refused(KUBELET, 'staticPodURLHeader', 'Headers may hold secrets, and this document is published in a ConfigMap.'),
  warned(KUBELET, 'providerID', 'Every host gets this same id.', {
    unless: '',
    fix: "Set provider-id in each host's kubeletArgs.",
  }),
  honoured(KUBELET, '*', "Checked for name and type, then laid over kubeadm's defaults."),
  warned(PROXY, 'hostnameOverride', "Not used: each kube-proxy takes its node's name.", { unless: '' }),
  honoured(PROXY, '*', "Checked for name and type, then laid over kubeadm's defaults."),
];

/** kubeadm's own feature gates. A gate is warned about or refused unless it has the value in `unless`. */
export const FEATURE_GATES: Record<string, Pick<FieldRule, 'treatment' | 'note'> & { unless?: boolean }> = {
  PublicKeysECDSA: { treatment: 'honoured', note: 'Read as `encryptionAlgorithm: ECDSA-P256`.' },
  ControlPlaneKubeletLocalMode: { treatment: 'honoured', note: 'As in kubeadm. From 1.35 it is always on.' },
  NodeLocalCRISocket: { treatment: 'honoured', note: 'As in kubeadm.' },
  EtcdLearnerMode: { treatment: 'warned', unless: true, note: 'Members always join as learners.' },
  WaitForAllControlPlaneComponents: {
    treatment: 'warned',
    unless: true,
    note: 'Every component is always waited for.',
  },
  UpgradeAddonsBeforeControlPlane: {
    treatment: 'warned',
    unless: false,
    note: 'Addons are always upgraded after the control plane.',
  },
  RootlessControlPlane: { treatment: 'refused', unless: false, note: 'A rootless control plane is not supported.' },
};

/** Without any other phase there would be no cluster. */
export const SKIPPABLE_PHASES = [
  ...['addon', 'addon/coredns', 'addon/kube-proxy', 'preflight', 'mark-control-plane'],
  ...['show-join-command', 'upload-certs', 'bootstrap-token'],
];
