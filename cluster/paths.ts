// Where things live on a host. All but STATE and the kubelet's binary and units are where kubeadm puts them.

export const KUBERNETES = '/etc/kubernetes';
export const MANIFESTS = `${KUBERNETES}/manifests`;
export const KUBELET_DIR = '/var/lib/kubelet';
export const KUBELET_BINARY = '/usr/local/bin/kubelet';
export const KUBELET_UNIT = 'kubelet.service';
export const KUBELET_CLIENT_CERTIFICATE = `${KUBELET_DIR}/pki/kubelet-client-current.pem`;
export const NETWORK_UNIT = 'slipway-network.service';
/** Marks the builtin network's routes in the kernel's table. */
export const ROUTE_PROTOCOL = 173;

export const STATE = '/var/lib/slipway';
/** The latest fencing token that the host has seen. */
export const FENCE = `${STATE}/fence`;
export const HOST_RECORD = `${STATE}/host.json`;
export const CLUSTER_RECORD = `${STATE}/cluster.json`;
export const CLAIM = `${STATE}/claim.json`;
/** What last ran well, for as long as its successor has not been proved. */
export const PREVIOUS = `${STATE}/previous`;
/** The managed files that Slipway has written, and so may delete. */
export const FILE_INDEX = `${STATE}/files.json`;
/** The content of managed files, from its arrival until the change that needs it has been proved. */
export const FILE_INBOX = `${STATE}/inbox`;
export const AUDIT = `${STATE}/audit`;
/** By the cluster's name, so that a trail outlives `reset` and never mixes with that of a host's next cluster. */
export const trailFolder = (cluster: string) => `${AUDIT}/${cluster}`;
/** The output of hooks and maintenance scripts. */
export const LOGS = '/var/log/slipway';
/** Cleared by a reboot. */
export const RUN = '/run/slipway';

export const isWithin = (path: string, parent: string) => `${path}/`.startsWith(`${parent}/`);
