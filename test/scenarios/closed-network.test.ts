import { open, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { behindBastion } from '../harness/bastion.ts';
import { chain } from '../harness/chain.ts';
import { Outside, REGISTRY } from '../harness/closed-network.ts';
import { assertConverged } from '../harness/health.ts';
import { seconds } from '../harness/log.ts';
import { tracesOf } from '../harness/secrets.ts';
import type { Trial } from '../harness/trial.ts';
import { callWebFrom, deployWeb } from '../harness/workload.ts';

// n1 is the control plane, n2 the worker and n3 the bastion.
const test = chain('closed-network', { version: '1.34.3', controlPlane: 1, workers: 2 });

let outside: Outside;
let listed: string;

/** Reinstalls the cluster's hosts, and returns the file's `ssh`. */
async function bareHosts(trial: Trial) {
  const [bastion, hosts] = [trial.host(3), trial.hosts];
  await Promise.all([bastion.wipe(), ...hosts.map((host) => host.wipe({ bare: true }))]);
  const { ssh, env } = await behindBastion(bastion, hosts);
  trial.operator.env = { ...env, ...outside.env };
  for (const host of hosts) {
    const found =
      'command -v containerd runc ctr; ls -A /var/lib/containerd /opt | grep -v :; cat /proc/sys/net/ipv4/ip_forward';
    expect((await host.sh(found)).trim()).toBe('0');
  }
  return ssh;
}

async function timed(trial: Trial, title: string, ...args: string[]): Promise<string> {
  const began = Date.now();
  const output = await trial.operator.run(...args);
  trial.log.say(`${title}: ${seconds(Date.now() - began)}`);
  return output;
}

/** A command's output has its warnings and progress too. */
const documentIn = (output: string) => JSON.parse(/^\{$.*^\}$/ms.exec(output)?.[0] ?? '');

async function assertWorks(trial: Trial): Promise<void> {
  await assertConverged(trial);
  await deployWeb(trial.lab);
  expect((await callWebFrom(trial.lab, 'n1')).answer).toMatch(/^web-/);
}

const pod = (name: string, image: string, policy: string) =>
  ['run', name, `--image=${image}`, `--image-pull-policy=${policy}`, '--restart=Never', '--', 'echo', 'ran'] as const;
const succeeded = (name: string) => [
  'wait',
  '--for=jsonpath={.status.phase}=Succeeded',
  '--timeout=90s',
  `pod/${name}`,
];

test('a bundle is gathered from a private registry and a download site, through a proxy', async (trial) => {
  trial.workers = [trial.host(2)];
  outside = await Outside.open(trial.lab, trial.host(1), [trial.version]);
  listed = await outside.publishList();
  const { artifacts, ...fields } = outside.fields;
  trial.operator.env = outside.env;
  await trial.writeFile({ cluster: { ...fields, artifacts: { ...artifacts, images: ['busybox:lab', listed] } } });
  const needed = documentIn(await trial.operator.run('artifacts', 'list', '--output=json')).artifacts;
  const { parts } = documentIn(await timed(trial, 'Bundling', 'artifacts', 'bundle', 'lab.tar', '--output=json'));
  expect(parts.map(({ name }) => name)).toEqual(needed.map(({ name }) => name));
  expect(await trial.lab.run('sha256sum', ['-c', 'lab.tar.sha256'], { cwd: trial.lab.dir })).toMatchObject({ code: 0 });
  await outside.stop();
  await trial.operator.forgetHome();
});

test('a damaged bundle is refused, and nothing is installed', async (trial) => {
  const ssh = await bareHosts(trial);
  await trial.writeFile({
    cluster: { ssh, artifacts: { kubelet: undefined, bundle: 'lab.tar', images: ['busybox:lab', listed] } },
  });
  const bundle = await open(join(trial.lab.dir, 'lab.tar'), 'r+');
  const { buffer } = await bundle.read(Buffer.alloc(8), 0, 8, 1_000_000);
  await bundle.write('bit rot!', 1_000_000);
  const refused = trial.operator.start('apply', '--yes');
  await refused.exits(2);
  expect(refused.output).toContain('is damaged: kubelet');
  expect(await trial.host(1).sh('ls -A /usr/local/bin /usr/local/sbin')).not.toMatch(/kubelet|containerd|runc/);
  await bundle.write(buffer, 0, 8, 1_000_000);
  await bundle.close();
});

test('bare hosts behind a bastion become a cluster from the bundle alone', async (trial) => {
  expect(await timed(trial, 'From a bundle', 'apply', '--yes')).toContain('net.ipv4.ip_forward');
  await trial.logIn();
  await trial.kubectl(...pod('by-digest', listed, 'Never'));
  await assertWorks(trial);
  await trial.kubectl(...succeeded('by-digest'));
  const images = await trial.host(2).sh('ctr -n k8s.io images ls | grep -E "kube-proxy:|busybox:lab"');
  expect(images.match(/pinned=pinned/g)).toHaveLength(2);
});

test('a prepared host comes back from a reboot as it was', async (trial) => {
  await trial.host(2).reboot();
  expect(await trial.host(2).sh('systemctl is-active containerd; cat /proc/sys/net/ipv4/ip_forward')).toBe(
    'active\n1\n',
  );
});

test('bare hosts behind a bastion become a cluster from a registry with TLS and a password, behind a proxy', async (trial) => {
  await trial.operator.forgetHome();
  await outside.start();
  outside.proxyLog = '';
  const ssh = await bareHosts(trial);
  await trial.writeFile({ cluster: { ssh, ...outside.fields }, configuration: { imageRepository: `${REGISTRY}/k8s` } });
  await timed(trial, 'From a registry', 'apply', '--yes');
  await trial.logIn();
  // Both hosts get it through the mirror of docker.io.
  await trial.kubectl(...pod('mirrored', 'busybox:lab', 'Always'));
  const onControlPlane = JSON.stringify({ spec: { nodeName: 'n1' } });
  await trial.kubectl('run', `--overrides=${onControlPlane}`, ...pod('mirrored-too', 'busybox:lab', 'Always').slice(1));
  await trial.kubectl(...succeeded('mirrored'), 'pod/mirrored-too');
  await assertWorks(trial);

  const asked = new Set(
    [...outside.proxyLog.matchAll(/\): (?:CONNECT |GET http:\/\/)([^/ ]+)/g)].map(([, host]) => host),
  );
  expect([...asked].sort()).toEqual(['downloads.example:8080', REGISTRY]);
  for (const path of [
    '/etc/kubernetes/manifests/kube-apiserver.yaml',
    '/etc/systemd/system/kubelet.service.d/10-kubeadm.conf',
  ]) {
    expect(await trial.host(1).sh(`cat ${path}`)).toContain('HTTPS_PROXY');
  }
});

test('no password is in an output, the home folder, a record or a file that users of a host can read', async (trial) => {
  const passwords = Object.values(trial.operator.env).map((value = '') => value.slice(0, 18));
  const traces = [...(await tracesOf(trial.operator)), { name: 'log', content: await readFile(trial.log.path) }];
  expect(
    traces.filter(({ content }) => passwords.some((each) => content.includes(each))).map(({ name }) => name),
  ).toEqual([]);
  const holders = `grep -rlsF ${passwords.map((each) => `-e ${each}`).join(' ')} /etc /var/lib/slipway | sort | xargs stat -c '%a %n'`;
  expect(await trial.host(1).sh(holders)).toBe('600 /etc/containerd/config.toml\n600 /etc/containerd/proxy.env\n');
});
