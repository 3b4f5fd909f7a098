// An operator's bad day, under write load. Each change is refused, or harms one host and is put back.
import { chmod, mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { sha256 } from '../../activities/resources/converge.ts';
import { chain } from '../harness/chain.ts';
import { eventually } from '../harness/eventually.ts';
import { assertConverged, assertNodes } from '../harness/health.ts';
import { onEach } from '../harness/hosts.ts';
import { assertDataAndQuorum, monitored } from '../harness/monitor.ts';
import { runtimeArtifacts, runtimeReleases } from '../harness/releases.ts';
import { deployWeb } from '../harness/workload.ts';
import { command } from '../lab/process.ts';

const test = chain('bad-changes', { version: '1.34.3', controlPlane: 3, workers: 2 });
const TIMEOUTS = { controlPlaneComponentHealthCheck: '60s', kubeletHealthCheck: '60s' };
/** The plan refuses most of these. This is about what it cannot know. */
const UNCHECKED = ['--ignore-preflight-errors', 'ComponentSettings'];
const [REFUSED, PARKED] = [2, 3];
let artifacts;

const flag = (name: string, value: string) => ({ extraArgs: [{ name, value }] });
const hostsWith = (trial, fields) =>
  trial.hosts.map((host) => ({
    address: host.address,
    role: trial.workers.includes(host) ? 'worker' : 'control-plane',
    ...(trial.workers.includes(host) && fields),
  }));

function writeFileWith(trial, { cluster, ...rest } = {}) {
  const own = { ...cluster, artifacts: { ...artifacts, ...cluster?.artifacts } };
  return trial.writeFile({ ...rest, cluster: own, init: { timeouts: TIMEOUTS } });
}

/** A program that prints a version and does nothing else, as an artifact. */
async function dud(trial, name: string, archive: boolean) {
  const [folder, text] = [
    join(trial.lab.dir, `dud-${name}`),
    '#!/bin/sh\n[ "$1" = --version ] && exec echo dud\nexit 1\n',
  ];
  await mkdir(join(folder, 'bin'), { recursive: true });
  for (const file of ['containerd', 'containerd-shim-runc-v2', 'ctr', 'runc']) {
    await writeFile(join(folder, 'bin', file), text);
    await chmod(join(folder, 'bin', file), 0o755);
  }
  const source = join(folder, archive ? 'dud.tar.gz' : 'bin/runc');
  if (archive) await command('tar', ['-czf', source, '-C', folder, 'bin']);
  const sum = archive ? (await command('sha256sum', [source])).slice(0, 64) : sha256(text);
  await writeFile(`${source}.sha256`, `${sum}\n`);
  return { cluster: { artifacts: { [name]: { version: archive ? '1.7.99' : '1.1.99', source } } } };
}

const DROP_IN = '/etc/containerd/conf.d/site.toml';

async function dropIn(trial, text: string) {
  await writeFile(join(trial.lab.dir, 'site.toml'), text);
  return { cluster: { files: [{ source: './site.toml', path: DROP_IN, usedBy: ['containerd'], hosts: ['worker'] }] } };
}

const CHANGES = [
  [
    'a quota that etcd cannot read',
    () => ({ configuration: { etcd: { local: flag('quota-backend-bytes', '4Gi') } } }),
    /put back/,
  ],
  [
    'an unknown flag for the API server',
    () => ({ configuration: { apiServer: flag('max-requests-inflite', '9') } }),
    /put back/,
  ],
  [
    'an API server that admits nothing',
    () => ({ configuration: { apiServer: flag('enable-admission-plugins', 'AlwaysDeny') } }),
    /put back/,
  ],
  [
    'an unknown controller',
    () => ({ configuration: { controllerManager: flag('controllers', '*,nonesuch') } }),
    /put back/,
  ],
  [
    'a scheduler without its configuration',
    () => ({ configuration: { scheduler: flag('config', '/nonesuch.yaml') } }),
    /put back/,
  ],
  [
    "an unknown flag for the workers' kubelets",
    (trial) => ({ cluster: { hosts: hostsWith(trial, { kubeletArgs: { 'max-podz': '50' } }) } }),
    /put back/,
  ],
  [
    'a static CPU policy with nothing reserved',
    (trial) => ({ cluster: { hosts: hostsWith(trial, { kubeletArgs: { 'cpu-manager-policy': 'static' } }) } }),
    /put back/,
  ],
  [
    'a kubelet that reserves more memory than there is',
    () => ({ kubelet: { systemReserved: { memory: '9000Gi' } } }),
    /put back/,
  ],
  ['a kube-proxy that exits', () => ({ kubeProxy: { iptables: { masqueradeBit: 99 } } }), /put back/],
  ['a CoreDNS image that does not exist', () => ({ configuration: { dns: { imageTag: 'v0.0.0' } } }), /coredns:v0.0.0/],
  ['a containerd that does not start', (trial) => dud(trial, 'containerd', true), /put back/],
  ['a drop-in that containerd cannot read', (trial) => dropIn(trial, '[['), /put back/],
  ['a runc that runs nothing', (trial) => dud(trial, 'runc', false), /cannot start a pod[^]*put back/],
  [
    'an endpoint at which nothing answers',
    () => ({ configuration: { controlPlaneEndpoint: '10.77.0.1:6444' } }),
    /does not lead/,
    REFUSED,
  ],
];

/** What each host runs from, and since when. */
const LOOK = `cat /etc/kubernetes/manifests/* /var/lib/kubelet/{config.yaml,kubeadm-flags.env} /etc/kubernetes/kubelet.conf /usr/local/{bin/containerd,sbin/runc} 2>/dev/null | sha256sum
systemctl show --value -p InvocationID kubelet containerd | xargs
stat -c %Y /etc/kubernetes/manifests/* 2>/dev/null | xargs`;
const look = (trial) => onEach(trial.hosts, async (host) => (await host.sh(LOOK)).split('\n'));

test('five hosts, of which two get their runtime from Slipway, become a cluster that runs a Service', async (trial) => {
  await onEach(trial.workers, (host) => host.wipe({ bare: true, images: true }));
  await writeFileWith(trial, { cluster: { artifacts: (artifacts = runtimeArtifacts(await runtimeReleases())) } });
  await trial.operator.run('apply', '--yes');
  await trial.logIn();
  await deployWeb(trial.lab);
});

for (const [title, change, words, exit = PARKED] of CHANGES) {
  test(`${title} harms one host at most, and leaves nothing to do by hand`, async (trial) => {
    artifacts ??= runtimeArtifacts(await runtimeReleases());
    const before = await look(trial);
    const report = await monitored(trial, async () => {
      await writeFileWith(trial, await change(trial));
      expect(await trial.operator.start('apply', '--yes', ...UNCHECKED).exits(exit)).toMatch(words);
      await eventually(() => assertNodes(trial));
      if (exit === PARKED) await trial.operator.start('cancel').exits(1);
    });
    assertDataAndQuorum(report);

    const after = await look(trial);
    const touched = trial.hosts.filter(({ name }) => after[name].join() !== before[name].join());
    expect(touched.length).toBeLessThanOrEqual(1);
    for (const { name } of trial.hosts) expect(after[name][0], name).toBe(before[name][0]);
    await writeFileWith(trial);
    await trial.operator.run('apply', '--yes');
    await assertConverged(trial);
  });
}

test('a sound drop-in restarts containerd when it comes, and when it goes', async (trial) => {
  const state = () =>
    trial.host(4).sh(`ls ${DROP_IN} 2>/dev/null; containerd config dump | grep mutation_threshold | head -1`);
  const setting = 'version = 2\n[plugins."io.containerd.gc.v1.scheduler"]\nmutation_threshold = 77\n';
  for (const [change, expected] of [
    [await dropIn(trial, setting), /site.toml\s+mutation_threshold = 77/],
    [{}, /^\s*mutation_threshold = 100/],
  ]) {
    await writeFileWith(trial, change);
    expect(await trial.operator.run('apply', '--yes')).toContain('restarts containerd');
    expect(await state()).toMatch(expected);
    await assertConverged(trial);
  }
});
