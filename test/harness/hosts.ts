// What is true on a host, seen without Slipway and without the network.
import type { LabHost } from '../lab/index.ts';

export const PKI = '/etc/kubernetes/pki';

export const linesOf = (text: string) => text.split('\n').filter((line) => line !== '');

/** By the host's name. */
export async function onEach<T>(hosts: LabHost[], look: (host: LabHost) => Promise<T>): Promise<Record<string, T>> {
  return Object.fromEntries(await Promise.all(hosts.map(async (host) => [host.name, await look(host)])));
}

export function etcdctl(host: LabHost, args: string): Promise<string> {
  const tls = `--cacert ${PKI}/etcd/ca.crt --cert ${PKI}/etcd/healthcheck-client.crt --key ${PKI}/etcd/healthcheck-client.key`;
  return host.sh(`etcdctl --endpoints https://127.0.0.1:2379 ${tls} ${args}`);
}

export async function etcdMembers(host: LabHost): Promise<{ id: string; name: string; voter: boolean }[]> {
  // The plain form, because JSON numbers cannot hold a member's id.
  return linesOf(await etcdctl(host, 'member list'))
    .map((line) => line.split(', '))
    .map(([id = '', , name = '', , , learner]) => ({ id, name, voter: learner === 'false' }))
    .sort((a, b) => a.name.localeCompare(b.name));
}

/** The ids of the running containers, or of those with this name in their pod. */
export async function containerIds(host: LabHost, name?: string): Promise<string[]> {
  const running = linesOf(
    await host.sh(`set -o pipefail; ctr -n k8s.io tasks list | awk '$3 == "RUNNING" {print $1}'`),
  );
  if (name === undefined) return running.sort();
  const named = await host.sh(`ctr -n k8s.io containers list -q 'labels."io.kubernetes.container.name"==${name}'`);
  return running.filter((id) => named.includes(id));
}

/** Differs after any restart of a container, the kubelet or containerd. */
export async function instances(host: LabHost): Promise<string[]> {
  const services = await host.sh('systemctl show --value -p InvocationID kubelet containerd');
  return [...(await containerIds(host)), ...linesOf(services)];
}

/** What a login, sudo, systemd or containerd writes by itself. */
const RESTLESS = ['log', 'lib/containerd', 'lib/systemd', 'lib/sudo', 'lib/wtmpdb', 'lib/lastlog'];

/** A line for each file and folder, which differs after any write to it, even of the same content. */
export async function fileDigest(host: LabHost): Promise<string[]> {
  const restless = RESTLESS.map((path) => `-path /var/${path}`).join(' -o ');
  const find = `find $(ls -d /etc /home /opt /root /srv /tmp /usr/local /var /run/slipway 2>/dev/null)`;
  const print = `-type d -printf '%p %m %u\\n' -o -printf '%p %m %u %s %C@ %l\\n'`;
  return linesOf(await host.sh(`${find} \\( ${restless} \\) -prune -o ${print}`)).sort();
}

/** `DIGEST  PATH` for each public half of the CAs and the service-account key that the host has. */
export async function authorities(host: LabHost): Promise<string[]> {
  const paths = ['ca.crt', 'front-proxy-ca.crt', 'etcd/ca.crt', 'sa.pub'].map((name) => `${PKI}/${name}`);
  return linesOf(await host.sh(`for f in ${paths.join(' ')}; do if [ -e $f ]; then sha256sum $f; fi; done`));
}

/** The release in the API server's manifest. */
export async function apiServerVersion(host: LabHost): Promise<string | undefined> {
  return /kube-apiserver:v([\d.]+)/.exec(await host.sh('cat /etc/kubernetes/manifests/kube-apiserver.yaml'))?.[1];
}

/** Whatever of a cluster is still on the host. */
export async function remains(host: LabHost): Promise<string[]> {
  const folders = '/etc/kubernetes /var/lib/etcd /var/lib/kubelet';
  const files = await host.sh(`for d in ${folders}; do if [ -d $d ]; then find $d ! -type d; fi; done`);
  const kubelet = await host.sh('if systemctl -q is-active kubelet; then echo a running kubelet; fi');
  return [...linesOf(files), ...linesOf(kubelet), ...(await containerIds(host))];
}
