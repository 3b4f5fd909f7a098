// A cluster that no SSH reaches: host workers alone build and upgrade it, through Temporal with client certificates.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { mkdir, readFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { afterAll, expect } from 'vitest';
import { HOST_WORKER_UNIT } from '../../cluster/calls.ts';
import { HOST_WORKER } from '../../render/host-worker.ts';
import { chain } from '../harness/chain.ts';
import { eventually } from '../harness/eventually.ts';
import { assertConverged, assertHealthy, assertWiped } from '../harness/health.ts';
import { onEach } from '../harness/hosts.ts';
import { copyTo } from '../harness/packages.ts';
import { startTlsTemporal, type TlsTemporal } from '../harness/tls-temporal.ts';
import type { Trial } from '../harness/trial.ts';
import type { LabHost } from '../lab/index.ts';
import { condaBin } from '../lab/tools.ts';

const test = chain('host-workers', { version: '1.33.4', controlPlane: 3, workers: 2 });
const WEB_SERVER = `require('http').createServer((request, response) =>
  require('fs').createReadStream(require('path').basename(request.url)).pipe(response)).listen(8080, '10.77.0.1', console.log)`;

let temporal: TlsTemporal;
let credentials: string[];
afterAll(() => temporal?.stop());

function writeFile(trial: Trial) {
  const hosts = trial.hosts.map((host) => ({
    address: host.address,
    role: trial.workers.includes(host) ? 'worker' : 'control-plane',
    via: 'worker',
  }));
  // This path is on the hosts only.
  return trial.writeFile({ cluster: { hosts, artifacts: { kubelet: '/lab/{version}/kubelet' } } });
}

const pidOf = async (host: LabHost) => Number(await host.sh(`systemctl show --value -p MainPID ${HOST_WORKER_UNIT}`));
const stopSshd = (host: LabHost) => host.sh('systemctl mask --now ssh.service ssh.socket');

async function assertNoSshd({ hosts }: Trial) {
  for (const host of hosts)
    expect(await host.sh("ss -Htan '( sport = :22 )' state listening; pgrep sshd || true")).toBe('');
}

async function logMemory(trial: Trial, when: string) {
  const resident = async (host: LabHost) =>
    Math.round(Number(await host.sh(`awk '/VmRSS/ {print $2}' /proc/${await pidOf(host)}/status`)) / 1024);
  const mebibytes = await onEach(trial.hosts, resident);
  trial.log.say(`Resident MiB ${when}: ${JSON.stringify(mebibytes)}`);
  return Object.values(mebibytes);
}

test('workers are installed and updated over SSH, and by a bundle on a host that has no sshd', async (trial) => {
  const { lab, operator, hosts } = trial;
  temporal = await startTlsTemporal({ lab });
  operator.env = temporal.env;
  for (const { address } of hosts) await temporal.issue(address);
  const stem = join(dirname(temporal.ca), 'client-{address}');
  credentials = ['--tls-cert', `${stem}.crt`, '--tls-key', `${stem}.key`];
  await writeFile(trial);
  // Unlike an official release, conda-forge's Node needs its libraries beside the folder that it is in.
  const bin = await condaBin('nodejs-24', 'nodejs=24');
  for (const host of hosts) await copyTo(host, '/opt', dirname(bin), '--exclude=node_modules', '--exclude=*.a', 'lib');
  const node = ['--node', join(bin, 'node')];

  const [first, last] = [trial.host(1), trial.host(5)];
  await stopSshd(last);
  const folder = join(lab.dir, 'www');
  await mkdir(folder);
  const web = lab.spawn(process.execPath, ['-e', WEB_SERVER], { cwd: folder });
  await once(web.stdout, 'data');
  const where = ['--folder', folder, '--url', 'http://10.77.0.1:8080/', '--out', join(lab.dir, 'user-data')];
  await operator.run('host-worker', 'bundle', last.address, ...where, ...credentials, ...node);
  await last.sh(
    'cat >/run/user-data; chmod +x /run/user-data; /run/user-data',
    await readFile(join(lab.dir, 'user-data')),
  );
  web.kill();

  await operator.run(
    'host-worker',
    'install',
    ...hosts.slice(0, 4).map(({ address }) => address),
    ...credentials,
    ...node,
  );
  await first.sh(
    `echo '// An earlier release.' >>${HOST_WORKER.programs}/worker.cjs; systemctl restart ${HOST_WORKER_UNIT}`,
  );
  await eventually(async () => {
    const status = operator.start('status');
    await status.ended;
    expect(status.output).toContain(`worker on ${first.address} is outdated`);
  });
  const before = await onEach(hosts, pidOf);
  await operator.run('host-worker', 'install', first.address, trial.host(2).address, ...node);
  const after = await onEach(hosts, pidOf);
  expect(Object.keys(after).filter((name) => after[name] !== before[name])).toEqual([first.name]);
  expect(Math.max(...(await logMemory(trial, 'when idle')))).toBeLessThan(150);
});

test('with every sshd stopped, they create a cluster of 3 + 2', async (trial) => {
  await onEach(trial.hosts, stopSshd);
  await assertNoSshd(trial);
  await trial.operator.run('apply', '--yes');
  await trial.logIn();
  await assertHealthy(trial);
  await logMemory(trial, 'after the creation');
});

test('a worker is killed and a host is rebooted in the middle of an upgrade, which finishes', async (trial) => {
  trial.version = '1.34.3';
  await writeFile(trial);
  const upgrade = trial.operator.start('apply', '--yes');
  const busy = async (hosts: LabHost[], phase: RegExp) => {
    const event = await upgrade.progress(
      (each) => hosts.some(({ name }) => name === each.who) && phase.test(each.phase),
    );
    const host = hosts.find(({ name }) => name === event?.who);
    assert(host, `No step matched ${phase}.`);
    trial.log.say(`Fault on ${host.name} during ${event?.phase}.`);
    return host;
  };
  const killed = await busy(trial.controlPlane, /^control-plane/);
  const pid = await pidOf(killed);
  await killed.sh(`kill -9 ${pid}`);
  await (await busy(trial.workers, /^(drain|kubelet)/)).reboot();
  expect(upgrade.running).toBe(true);

  await upgrade.exits(0);
  expect(await pidOf(killed)).not.toBe(pid);
  await eventually(() => assertHealthy(trial));
  await assertConverged(trial);
  await assertNoSshd(trial);
  await logMemory(trial, 'after the upgrade');
});

test('a worker outlives restarts of containerd and the kubelet, and ends once it has reported the wipe of its own host', async (trial) => {
  const before = await onEach(trial.hosts, pidOf);
  await trial.host(4).sh('systemctl restart containerd kubelet');
  await trial.operator.run('reset', '--yes');
  await assertWiped(trial.hosts);
  expect(await onEach(trial.hosts, pidOf)).toEqual(before);

  const host = trial.host(4);
  await host.sh('systemctl unmask ssh.service; systemctl start ssh.service');
  await trial.operator.run('host-worker', 'uninstall', host.address);
  expect(await host.sh("pgrep -f 'worker[.]cjs'; find /etc /opt /var/cache -name 'slipway-worker*'")).toBe('');

  const traces = () => trial.host(5).sh("pgrep -f 'worker[.]cjs'; find /etc /opt -name 'slipway-worker*'");
  await eventually(async () => expect(await traces()).toBe(''), { seconds: 180 });
});
