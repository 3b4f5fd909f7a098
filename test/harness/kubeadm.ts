// Stock kubeadm, scripted as a careful engineer would: whatever may run side by side does.
import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { ClusterFileOptions, LabHost } from '../lab/index.ts';
import { eventually } from './eventually.ts';
import { onEach } from './hosts.ts';
import { installKubeletAsPackage } from './kubeadm-host.ts';
import type { Trial } from './trial.ts';

const TOKEN = 'labtok.0123456789abcdef';
const CERTIFICATE_KEY = '5f'.repeat(32);
/** The lab's kernel has no configuration to read, and its hosts share two cores. */
const WAIVED = '--ignore-preflight-errors=SystemVerification,NumCPU';
const QUICKLY = { seconds: 240, everyMs: 500 };

export class Kubeadm {
  constructor(private readonly trial: Trial) {}

  run(host: LabHost, args: string, input?: string): Promise<string> {
    return host.sh(`PATH=/lab/${this.trial.version}:$PATH kubeadm ${args}`, input);
  }

  /** What a machine image would hold. */
  async install(hosts = this.trial.hosts): Promise<void> {
    await onEach(hosts, (host) => installKubeletAsPackage(host, this.trial.version));
  }

  /** With the settings that Slipway's lab file has. Control-plane hosts join one by one, as kubeadm demands. */
  async create(extra: Partial<ClusterFileOptions> = {}): Promise<void> {
    const { trial } = this;
    const [first, ...others] = trial.controlPlane;
    const text = await readFile(await trial.writeFile({ ...extra, path: join(trial.lab.dir, 'kubeadm.yaml') }), 'utf8');
    const init = {
      apiVersion: 'kubeadm.k8s.io/v1beta4',
      kind: 'InitConfiguration',
      localAPIEndpoint: { advertiseAddress: first.address },
      bootstrapTokens: [{ token: TOKEN }],
      certificateKey: CERTIFICATE_KEY,
    };
    await first.sh('cat >/root/kubeadm.yaml', [JSON.stringify(init), ...text.split('---\n').slice(1)].join('\n---\n'));
    await this.run(first, `init --config /root/kubeadm.yaml --upload-certs ${WAIVED}`);
    await writeFile(trial.kubeconfig, await first.sh('cat /etc/kubernetes/admin.conf'));
    const controlPlane = async () => {
      for (const host of others) {
        const flags = `--control-plane --certificate-key ${CERTIFICATE_KEY} --apiserver-advertise-address ${host.address}`;
        await this.join(host, flags);
      }
    };
    const workers = trial.workers.map((host) => this.join(host));
    await Promise.all([controlPlane(), ...workers, this.mendCorefile(), this.connect(first)]);
    await this.route();
  }

  async join(host: LabHost, flags = ''): Promise<void> {
    const discovery = `--token ${TOKEN} --discovery-token-unsafe-skip-ca-verification`;
    await Promise.all([
      this.run(host, `join ${this.trial.lab.endpoint} ${discovery} ${flags} ${WAIVED}`),
      this.connect(host),
    ]);
  }

  /** The pod network, which kubeadm leaves to its user: the same plugins as Slipway's builtin one. */
  async connect(host: LabHost): Promise<void> {
    const subnet = await eventually(() => this.podRange(host), QUICKLY);
    const ipam = { type: 'host-local', ranges: [[{ subnet }]], routes: [{ dst: '0.0.0.0/0' }] };
    const config = { cniVersion: '1.0.0', name: 'own', plugins: [{ type: 'ptp', ipam }] };
    await host.sh('mkdir -p /etc/cni/net.d; cat >/etc/cni/net.d/10-own.conflist', JSON.stringify(config));
  }

  async route(): Promise<void> {
    const { hosts } = this.trial;
    const ranges = await onEach(hosts, (host) => this.podRange(host));
    await onEach(hosts, (host) => {
      const others = hosts.filter((other) => other !== host);
      return host.sh(
        ['set -e', ...others.map(({ name, address }) => `ip route replace ${ranges[name]} via ${address}`)].join('\n'),
      );
    });
  }

  /** Asked with curl, which costs a hundredth of a kubectl. */
  private async podRange({ name }: LabHost): Promise<string> {
    const { podCIDR } = (await this.get(`/api/v1/nodes/${name}`)).spec;
    if (!podCIDR) throw new Error(`${name} has no pod range.`);
    return podCIDR;
  }

  async get(path: string) {
    const [first] = this.trial.controlPlane;
    const pair = '/etc/kubernetes/pki/apiserver-kubelet-client';
    const tls = `--cacert /etc/kubernetes/pki/ca.crt --cert ${pair}.crt --key ${pair}.key`;
    return JSON.parse(await first.sh(`curl -qsSf --max-time 5 ${tls} 'https://${this.trial.lab.endpoint}${path}'`));
  }

  /** The lab's CoreDNS is older than the `disable` option. */
  async mendCorefile(): Promise<void> {
    const { Corefile } = (await this.get('/api/v1/namespaces/kube-system/configmaps/coredns')).data;
    const data = { Corefile: Corefile.replace(/^\s*disable .*\n/gm, '') };
    if (data.Corefile === Corefile) return;
    await this.trial.kubectl('-n', 'kube-system', 'patch', 'configmap', 'coredns', '-p', JSON.stringify({ data }));
  }

  /** To the trial's version, by the steps of kubeadm's manual. One node at a time is drained, as in Slipway's default. */
  async upgrade(): Promise<void> {
    const { trial } = this;
    const [first, ...others] = trial.controlPlane;
    // The lab's etcd keeps its version, so leaving it alone is fair, and kubeadm's fastest.
    await this.run(first, `upgrade apply v${trial.version} --yes --etcd-upgrade=false ${WAIVED}`);
    for (const host of others) await this.run(host, `upgrade node --etcd-upgrade=false ${WAIVED}`);
    await Promise.all([this.mendCorefile(), onEach(trial.workers, (host) => this.run(host, `upgrade node ${WAIVED}`))]);
    for (const host of trial.hosts) {
      const kubectl = (...args: string[]) => eventually(() => trial.kubectl(...args), QUICKLY);
      await kubectl('drain', host.name, '--ignore-daemonsets', '--delete-emptydir-data');
      await host.sh(`set -e; install /lab/${trial.version}/kubelet /usr/bin/kubelet; systemctl restart kubelet`);
      await eventually(async () => {
        const { nodeInfo, conditions } = (await this.get(`/api/v1/nodes/${host.name}`)).status;
        const ready = conditions.some(({ type, status }) => type === 'Ready' && status === 'True');
        if (!ready || !nodeInfo.kubeletVersion.includes(trial.version)) throw new Error(`${host.name} is not back.`);
      }, QUICKLY);
      await kubectl('uncordon', host.name);
    }
  }
}
