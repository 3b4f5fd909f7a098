// One fault after another. Each is met as a new user would meet it: with a plain `slipway status`.
import { readFile, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { expect } from 'vitest';
import { chain } from '../harness/chain.ts';
import { raiseNoSpace } from '../harness/etcd-alarm.ts';
import { eventually } from '../harness/eventually.ts';
import { expireCertificates } from '../harness/expire.ts';
import { etcdctl } from '../harness/hosts.ts';
import { seconds } from '../harness/log.ts';
import { keysOn, secretsIn } from '../harness/secrets.ts';
import type { Trial } from '../harness/trial.ts';
import type { LabHost } from '../lab/index.ts';

const test = chain('diagnosis', { version: '1.34.3', controlPlane: 3, workers: 1 });
const MANIFESTS = '/etc/kubernetes/manifests';

const on = ({ name, address }: LabHost) => `${name} \\(${address}\\)`;
const errorsIn = (text: string) => text.split('\n').filter((line) => /^(error|unknown): /.test(line));

/** Waits until `status` prints these errors and no others, and logs all that it printed. */
async function says({ operator, log }: Trial, ...wanted: string[]): Promise<void> {
  await eventually(
    async () => {
      const began = Date.now();
      const text = await operator.run('status');
      expect(errorsIn(text)).toEqual(wanted.map((pattern) => expect.stringMatching(`^(error|unknown): ${pattern}`)));
      if (wanted.length > 0) expect(text).toContain('  fix: ');
      log.say(`status took ${seconds(Date.now() - began)}:\n${text}`);
    },
    { seconds: 150, everyMs: 2000 },
  );
}

test('a healthy cluster has no finding', async (trial) => {
  await trial.create();
  expect(JSON.parse(await trial.operator.run('status', '--exit-code', '-o', 'json'))).toMatchObject({
    health: 'healthy',
    findings: [],
  });
});

test("a worker's dead kubelet is named", async (trial) => {
  const host = trial.host(4);
  await host.sh('systemctl stop kubelet');
  await says(trial, `${on(host)}: \\[Kubelet\\] The kubelet is down`);
  await host.sh('systemctl start kubelet');
});

/** Each makes its fault on a host, is named with its cause, and is undone. */
// prettier-ignore
const ON_A_HOST: [title: string, host: number, fault: string, words: string, cure: string][] = [
  ['a kubelet that keeps exiting', 4, 'echo KUBELET_EXTRA_ARGS=--max-podz=1 >/etc/default/kubelet; systemctl restart kubelet',
    '\\[Kubelet\\] The kubelet keeps exiting.*unknown flag: --max-podz', 'rm /etc/default/kubelet; systemctl restart kubelet'],
  ['a stopped runtime', 4, 'systemctl stop containerd', '\\[Runtime\\] The container runtime is down', 'systemctl start containerd; systemctl restart kubelet'],
  ['a failing unit of the pod network', 4,
    "cp /var/lib/slipway/network.sh /root/; sed -i 's/MASQUERADE/NONESUCH/' /var/lib/slipway/network.sh; ! systemctl restart slipway-network",
    '\\[PodNetwork\\] slipway-network.service is down.*It says: .*(NONESUCH|line \\d)', 'cp /root/network.sh /var/lib/slipway/; systemctl restart slipway-network'],
  ['a firewall that rejects the endpoint', 4, 'iptables -I OUTPUT -d 10.77.0.1 -p tcp --dport 6443 --syn -j REJECT',
    '\\[EndpointUnreachable\\] It cannot reach the endpoint 10.77.0.1:6443', 'iptables -D OUTPUT -d 10.77.0.1 -p tcp --dport 6443 --syn -j REJECT'],
  ['a bad etcd flag, which is followed by a long usage text', 3,
    `cp ${MANIFESTS}/etcd.yaml /root/; sed -E 's/^( *- )etcd$/&\\n\\1--quota-backend-bytes=4Gi/' /root/etcd.yaml >/root/bad.yaml; mv /root/bad.yaml ${MANIFESTS}/etcd.yaml`,
    '\\[Etcd\\] etcd keeps exiting.*invalid value "4Gi" for flag -quota-backend-bytes',
    // Left alone, the API server would wait for minutes before it dialled etcd again.
    `mv /root/etcd.yaml ${MANIFESTS}/; kill -9 $(pidof kube-apiserver); systemctl restart kubelet`],
  ['an image that cannot be pulled', 2,
    `cp ${MANIFESTS}/kube-scheduler.yaml /root/; sed 's/kube-scheduler:v/kube-scheduler:x/' /root/kube-scheduler.yaml >/root/bad.yaml; mv /root/bad.yaml ${MANIFESTS}/kube-scheduler.yaml`,
    '\\[Scheduler\\] The scheduler is down.*kube-scheduler:x', `mv /root/kube-scheduler.yaml ${MANIFESTS}/`],
];

for (const [title, number, fault, words, cure] of ON_A_HOST) {
  test(`${title} is named with its cause`, async (trial) => {
    const host = trial.host(number);
    await host.sh(fault);
    await says(trial, `${on(host)}: ${words}`);
    await host.sh(cure);
  });
}

const system = (trial: Trial, ...args: string[]) => trial.kubectl('--namespace=kube-system', ...args);

test('CoreDNS with a broken Corefile is named with its own words', async (trial) => {
  const { data } = await trial.get('--namespace=kube-system', 'configmap', 'coredns');
  const write = async (Corefile: string) => {
    await system(trial, 'patch', 'configmap', 'coredns', '--patch', JSON.stringify({ data: { Corefile } }));
    await system(trial, 'delete', 'pods', '--selector=k8s-app=kube-dns', '--wait=false');
  };
  await write('.:53 {\n  nonesuch\n}\n');
  await says(
    trial,
    "cluster: \\[CoreDNS\\] CoreDNS has 0 of 2 pods Ready.*keeps exiting.*Unknown directive 'nonesuch'",
  );
  await write(data.Corefile);
});

test('a node without kube-proxy is named', async (trial) => {
  const select = (nodeSelector: object) =>
    system(
      trial,
      'patch',
      'daemonset',
      'kube-proxy',
      '--patch',
      JSON.stringify({ spec: { template: { spec: { nodeSelector } } } }),
    );
  await select({ 'node-role.kubernetes.io/control-plane': '' });
  await says(trial, `${on(trial.host(4))}: \\[KubeProxy\\] It has no kube-proxy pod`);
  await select({ 'node-role.kubernetes.io/control-plane': null });
});

test("etcd's alarm is named, and is no lost quorum", async (trial) => {
  await says(trial);
  await raiseNoSpace(trial.host(1));
  await says(trial, 'cluster: \\[EtcdAlarm\\] etcd is out of space');
  await etcdctl(trial.host(1), 'alarm disarm');
});

test('a host whose sshd is down is unknown, and no more than that', async (trial) => {
  await trial.host(4).sh('systemctl stop ssh.socket ssh');
  await says(trial, `${on(trial.host(4))}: \\[Ssh`);
  await trial.operator.start('status', '--exit-code').exits(7);
  await trial.host(4).sh('systemctl start ssh');
});

test("a full disk is named, even if it is Slipway's own, and so is one without inodes", async (trial) => {
  const host = trial.host(1);
  const folder = '/var/lib/slipway';
  await host.sh(`set -e; cp -a ${folder} /root/state; mount -t tmpfs -o size=8m,nr_inodes=300,mode=700 tmpfs ${folder}
    cp -a /root/state/. ${folder}; ! head -c 9M /dev/zero >${folder}/filler`);
  await says(trial, `${on(host)}: \\[DiskFull\\] The file system at ${folder} is full`);
  await host.sh(`rm ${folder}/filler; ! touch ${folder}/filler-{1..300} 2>/dev/null`);
  await says(trial, `${on(host)}: \\[DiskFull\\] The file system at ${folder} is out of inodes`);
  await host.sh(`umount ${folder}`);
});

test('a crash-looping API server is named with its own last error', async (trial) => {
  const host = trial.host(2);
  const manifest = `${MANIFESTS}/kube-apiserver.yaml`;
  await host.sh(`set -e; cp ${manifest} /root/good.yaml
    sed -E 's/^( *- )kube-apiserver$/&\\n\\1--no-such-flag/' /root/good.yaml >/root/bad.yaml
    grep -q no-such-flag /root/bad.yaml; mv /root/bad.yaml ${manifest}`);
  await says(trial, `${on(host)}: \\[ApiServer\\] The API server keeps exiting.*unknown flag: --no-such-flag`);
  await host.sh(`mv /root/good.yaml ${manifest}`);
});

test('an expired certificate is named with its file and time', async (trial) => {
  const host = trial.host(3);
  await host.sh('cd /; tar -cf /root/certificates.tar etc/kubernetes/pki etc/kubernetes/*.conf var/lib/kubelet/pki');
  await expireCertificates(trial.host(1), [host]);
  await says(trial, `${on(host)}: \\[CertificateExpired\\] The certificate /\\S+ expired at \\d{4}-\\S+Z`);
  await host.sh('tar -xf /root/certificates.tar -C /');
  await says(trial);
});

test('a lost quorum is named with its members, and a bundle is written meanwhile', async (trial) => {
  const [first, second, third] = [trial.host(1), trial.host(2), trial.host(3)];
  const keys = await keysOn(trial.hosts);
  await second.partition();
  await third.sh(`mv ${MANIFESTS}/etcd.yaml /root/`);
  await says(
    trial,
    `${on(second)}: `,
    `${on(third)}: \\[Etcd\\] etcd is down: its manifest is missing`,
    `cluster: \\[Quorum\\] .* down: ${on(third)}. These do not answer: ${on(second)}. Still running: ${on(first)}\\.$`,
  );

  const path = join(trial.lab.dir, 'bundle.tar.gz');
  expect(await trial.operator.run('status', '--bundle', path)).toContain(`${second.address}: it could not be read`);
  expect((await stat(path)).mode & 0o777).toBe(0o600);
  const content = gunzipSync(await readFile(path));
  expect(content.includes(`hosts/${first.address}/logs/etcd.log`)).toBe(true);
  expect(secretsIn(content, keys)).toEqual([]);

  await Promise.all([second.heal(), third.sh(`mv /root/etcd.yaml ${MANIFESTS}/`)]);
  await says(trial);
});
