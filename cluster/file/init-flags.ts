// The flags of `slipway init`: its own, and those of `kubeadm init` that describe a cluster.

const one = { repeatable: false } as const;
const many = { repeatable: true } as const;

/** `key` is the flag in camel case, as commander names it. `field` is where the value lands in the file. */
export const INIT_FLAGS = [
  {
    ...one,
    flag: 'name',
    key: 'name',
    value: 'NAME',
    field: 'name',
    help: 'name of the cluster (default: kubernetes)',
  },
  {
    ...many,
    flag: 'control-plane',
    key: 'controlPlane',
    value: 'IP',
    field: 'hosts',
    help: 'a control-plane host (required)',
  },
  { ...many, flag: 'worker', key: 'worker', value: 'IP', field: 'hosts', help: 'a worker host' },
  {
    ...one,
    flag: 'ssh-user',
    key: 'sshUser',
    value: 'USER',
    field: 'ssh.user',
    help: 'root, or a user with sudo (default: root)',
  },
  {
    ...one,
    flag: 'ssh-key',
    key: 'sshKey',
    value: 'FILE',
    field: 'ssh.keyFile',
    help: 'private key (default: the SSH agent)',
  },
  {
    ...one,
    flag: 'network',
    key: 'network',
    value: 'KIND',
    field: 'network',
    help: 'builtin or none (default: builtin)',
  },
  {
    ...one,
    flag: 'kubernetes-version',
    key: 'kubernetesVersion',
    value: 'VERSION',
    field: 'kubernetesVersion',
    help: 'exact version, such as v1.34.3 (required)',
  },
  {
    ...one,
    flag: 'control-plane-endpoint',
    key: 'controlPlaneEndpoint',
    value: 'HOST[:PORT]',
    field: 'controlPlaneEndpoint',
    help: 'load balancer (required with several control-plane hosts)',
  },
  {
    ...one,
    flag: 'pod-network-cidr',
    key: 'podNetworkCidr',
    value: 'CIDR',
    field: 'networking.podSubnet',
    help: 'pod subnet (default with the builtin network: 10.244.0.0/16)',
  },
  {
    ...one,
    flag: 'service-cidr',
    key: 'serviceCidr',
    value: 'CIDR',
    field: 'networking.serviceSubnet',
    help: 'service subnet (default: 10.96.0.0/12)',
  },
  {
    ...one,
    flag: 'service-dns-domain',
    key: 'serviceDnsDomain',
    value: 'DOMAIN',
    field: 'networking.dnsDomain',
    help: 'DNS domain (default: cluster.local)',
  },
  {
    ...one,
    flag: 'image-repository',
    key: 'imageRepository',
    value: 'REPOSITORY',
    field: 'imageRepository',
    help: 'where control-plane images come from',
  },
  {
    ...one,
    flag: 'node-name',
    key: 'nodeName',
    value: 'NAME',
    field: 'hosts.name',
    help: 'name of the first control-plane host',
  },
  {
    ...one,
    flag: 'apiserver-advertise-address',
    key: 'apiserverAdvertiseAddress',
    value: 'IP',
    field: 'hosts',
    help: 'address of the first control-plane host',
  },
  {
    ...one,
    flag: 'apiserver-bind-port',
    key: 'apiserverBindPort',
    value: 'PORT',
    field: 'localAPIEndpoint',
    help: 'port of the API servers (default: 6443)',
  },
  {
    ...many,
    flag: 'apiserver-cert-extra-sans',
    key: 'apiserverCertExtraSans',
    value: 'NAMES',
    field: 'apiServer.certSANs',
    help: "more names and addresses for the API server's certificate",
  },
  {
    ...one,
    flag: 'cert-dir',
    key: 'certDir',
    value: 'DIR',
    field: 'certificatesDir',
    help: 'folder for certificates on the hosts',
  },
  {
    ...one,
    flag: 'cri-socket',
    key: 'criSocket',
    value: 'SOCKET',
    field: 'nodeRegistration',
    help: 'socket of the container runtime (default: the one found)',
  },
  {
    ...many,
    flag: 'feature-gates',
    key: 'featureGates',
    value: 'GATE=BOOL',
    field: 'featureGates',
    help: "kubeadm's feature gates",
  },
  {
    ...one,
    flag: 'patches',
    key: 'patches',
    value: 'DIR',
    field: 'patches',
    help: 'folder of kubeadm patches, from where the file will be',
  },
  {
    ...many,
    flag: 'skip-phases',
    key: 'skipPhases',
    value: 'PHASES',
    field: 'skipPhases',
    help: 'phases to skip, such as addon/kube-proxy',
  },
  {
    ...many,
    flag: 'ignore-preflight-errors',
    key: 'ignorePreflightErrors',
    value: 'CHECKS',
    field: 'nodeRegistration.ignorePreflightErrors',
    help: 'checks whose errors are only warnings, such as Swap',
  },
  {
    ...many,
    flag: 'apiserver-extra-args',
    key: 'apiserverExtraArgs',
    value: 'NAME=VALUE',
    field: 'apiServer.extraArgs',
    help: 'flags for the API server',
  },
  {
    ...many,
    flag: 'controller-manager-extra-args',
    key: 'controllerManagerExtraArgs',
    value: 'NAME=VALUE',
    field: 'controllerManager',
    help: 'flags for the controller manager',
  },
  {
    ...many,
    flag: 'scheduler-extra-args',
    key: 'schedulerExtraArgs',
    value: 'NAME=VALUE',
    field: 'scheduler',
    help: 'flags for the scheduler',
  },
] as const;

/** A repeatable flag has one item for each time it is given, and an item may be a comma-separated list. */
export type InitFlags = {
  [Flag in (typeof INIT_FLAGS)[number] as Flag['key']]?: Flag['repeatable'] extends true ? string[] : string;
};

const NOT_RENDERED = [
  'name',
  'control-plane',
  'worker',
  'ssh-user',
  'ssh-key',
  'node-name',
  'apiserver-advertise-address',
];

/** Those that `render` takes as they are. It names its one host by flags of its own. */
export const RENDER_FLAGS = INIT_FLAGS.filter(({ flag }) => !NOT_RENDERED.includes(flag));
