// Hosts as users have them, and a local mirror. n1 has firewalld, n2 ufw, n3 Ubuntu's userland and n4 dnf; all four are
// bare. n5 comes with Debian's containerd 1.7 and its plugins.
import { expect } from 'vitest';
import { chain } from '../harness/chain.ts';
import { assertConverged } from '../harness/health.ts';
import { etcdctl } from '../harness/hosts.ts';
import { type Mirror, PRIVATE_REGISTRY, startMirror } from '../harness/mirror.ts';
import { assertDataAndQuorum, monitored } from '../harness/monitor.ts';
import { startFirewalld, startUfw, useDnf, useUbuntuUserland } from '../harness/packages.ts';
import { deployWeb } from '../harness/workload.ts';

const test = chain('bare-hosts', { version: '1.33.4', controlPlane: 3, workers: 2 });

let mirror: Mirror;
let configuration = {};
const writeFile = (trial, more = {}) => trial.writeFile({ cluster: { ...mirror.fields, ...more }, configuration });
const runtimes = async (trial) =>
  (await trial.get('nodes')).items.map(({ status }) => /[\d.]+/.exec(status.nodeInfo.containerRuntimeVersion)[0]);
const etcdVersions = async (trial) =>
  JSON.parse(await etcdctl(trial.host(1), 'endpoint status --cluster -w json')).map(({ Status }) => Status.version);
const pids = (host) => host.sh('pgrep -x kube-proxy');

test('they become a 1.33.4 cluster on containerd 2, from a mirror without a login', async (trial) => {
  mirror = await startMirror(trial.lab, trial.host(5), ['1.33.4', '1.34.3']);
  await Promise.all(trial.hosts.slice(0, 4).map((host) => host.wipe({ bare: true })));
  await startFirewalld(trial.host(1));
  await startUfw(trial.host(2));
  await useUbuntuUserland(trial.host(3));
  await useDnf(trial.host(4));
  await trial.host(5).sh(`set -e; rm -r /opt/cni; sed -i 's|/opt/cni/bin|/usr/lib/cni|' /etc/containerd/config.toml
    systemctl restart containerd`);
  expect(await trial.host(3).sh('sudo --version 2>&1; stat --version')).toMatch(/sudo-rs[^]*uutils/);

  await writeFile(trial);
  await trial.operator.run('apply', '--yes');
  await trial.logIn();
  await assertConverged(trial);
  const { containerd } = mirror.versions;
  expect(containerd).toMatch(/^2\./);
  expect(await runtimes(trial)).toEqual([containerd, containerd, containerd, containerd, '1.7.24']);
  expect(await trial.host(1).sh('grep ^version /etc/containerd/config.toml')).toMatch(/^version = [34]$/m);
  expect(await trial.host(1).sh('ctr deprecations list')).not.toContain('/cri-');
  expect(await trial.host(4).sh('rpm -qf /usr/bin/gzip')).toMatch(/^gzip-1-1/);
  expect(await trial.host(5).sh('ls /opt')).not.toContain('cni');
  await trial.operator.run('check');
});

test('an upgrade to 1.34.3 takes etcd along under load, and loses no write', async (trial) => {
  await deployWeb(trial.lab);
  // The monitor watches etcd from outside the cluster.
  await trial.host(1).sh(`firewall-cmd --add-rich-rule='rule family=ipv4 source address=10.77.0.1 accept'`);
  await trial.host(2).sh('ufw allow from 10.77.0.1');
  expect(await etcdVersions(trial)).toEqual(Array(3).fill('3.5.16'));
  trial.version = '1.34.3';
  configuration = { etcd: { local: { imageTag: mirror.etcdTag } } };
  await writeFile(trial);
  const report = await monitored(trial, () => trial.operator.run('apply', '--yes'));
  assertDataAndQuorum(report);
  expect(report.writeGap).toBeLessThanOrEqual(5000);
  expect(await etcdVersions(trial)).toEqual(Array(3).fill(mirror.etcdTag.replace('-0', '')));
  await assertConverged(trial);
  await trial.operator.run('check');
});

test("Debian's containerd is taken over only once nothing that pods need would be lost", async (trial) => {
  const host = trial.host(5);
  const handler =
    '[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.gpu]\nruntime_type = "io.containerd.runc.v2"\n';
  await host.sh('cat >>/etc/containerd/config.toml', `${handler}[debug]\nlevel = "warn"\n`);
  const [before, config] = [await pids(host), await host.sh('cat /etc/containerd/config.toml')];
  await writeFile(trial, { prepare: { runtime: 'adopt' } });
  expect(await trial.operator.start('apply', '--yes').exits(2)).toContain('runtimes.gpu.runtime_type');

  await host.sh('mkdir -p /etc/containerd/conf.d; cat >/etc/containerd/conf.d/gpu.toml', `version = 2\n${handler}`);
  expect(await trial.operator.run('apply', '--yes')).toMatch(/containerd 1\.7\.24[^]*containerd's debug\.level/);
  expect(await host.sh('cat /etc/containerd/config.toml.before-slipway')).toBe(config);
  expect(await host.sh('containerd --version')).toContain(mirror.versions.containerd);
  expect(await host.sh('containerd config dump')).toMatch(/runtimes\.gpu\]/);
  expect(await host.sh('containerd config dump')).toContain('SystemdCgroup = true');
  expect(await pids(host)).toBe(before);
  await trial.operator.run('plan', '--exit-code');
});

test('containerd 2 pulls with a login, in both formats of its settings', async (trial) => {
  trial.operator.env = mirror.env;
  const registries = { ...mirror.fields.registries, [PRIVATE_REGISTRY]: mirror.login };
  await writeFile(trial, { registries });
  await trial.operator.run('apply', '--yes');
  for (const nodeName of ['n4', 'n5']) {
    const image = `--image=${PRIVATE_REGISTRY}/hub/library/busybox:lab`;
    const flags = [
      image,
      '--image-pull-policy=Always',
      '--restart=Never',
      `--overrides={"spec":{"nodeName":"${nodeName}"}}`,
    ];
    await trial.kubectl('run', nodeName, ...flags, '--', 'true');
    await trial.kubectl('wait', '--for=jsonpath={.status.phase}=Succeeded', '--timeout=60s', `pod/${nodeName}`);
  }
  expect(await runtimes(trial)).toEqual(Array(5).fill(mirror.versions.containerd));
});
