// Stock kubeadm on a cluster that Slipway built: whoever leaves Slipway keeps a cluster that they can run.
import { expect } from 'vitest';
import { chain } from '../harness/chain.ts';
import { eventually } from '../harness/eventually.ts';
import { assertNodes } from '../harness/health.ts';
import { apiServerVersion, authorities, linesOf } from '../harness/hosts.ts';
import { installKubeletAsPackage } from '../harness/kubeadm-host.ts';
import { seconds } from '../harness/log.ts';
import type { Trial } from '../harness/trial.ts';
import type { LabHost } from '../lab/index.ts';

const [OLD, NEW] = ['1.33.4', '1.34.3'];
/** The lab's kernel has no configuration to read. */
const WAIVED = '--ignore-preflight-errors=SystemVerification';

const test = chain('kubeadm', { version: OLD, controlPlane: 1, workers: 1 });

let token: string;

async function stock(trial: Trial, host: LabHost, version: string, line: string): Promise<string> {
  const began = Date.now();
  const output = await host.sh(`PATH=$PATH:/lab/${version} timeout 420 ${line} 2>&1`);
  trial.log.write(output);
  trial.log.say(`${host.name}: ${line.split(' ', 3).join(' ')} took ${seconds(Date.now() - began)}`);
  return output;
}

/** Warnings may come before it. */
const jsonIn = (output: string) => JSON.parse(output.slice(output.search(/^\{/m)));

test('Slipway builds a cluster of one host, and leaves a spare', async (trial) => {
  trial.workers = [];
  await Promise.all([trial.create(), installKubeletAsPackage(trial.host(2), OLD)]);
  await assertNodes(trial);
});

test('kubeadm joins the spare with the printed command', async (trial) => {
  const spare = trial.host(2);
  const output = await trial.operator.run('token', 'create', '--description=spare', '--print-join-command');
  const [line] = linesOf(output).filter((each) => each.startsWith('kubeadm join '));
  token = /--token (\S+)/.exec(line)[1];
  expect(await trial.operator.run('token', 'verify', token)).toContain('would let a node join');
  await stock(trial, spare, OLD, `${line} ${WAIVED}`);

  // kubeadm leaves the pod network to its user, and the builtin one covers only the hosts in the file.
  const subnet = await eventually(async () => (await trial.get('node', spare.name)).spec.podCIDRs[0]);
  const plugins = [{ type: 'ptp', ipam: { type: 'host-local', ranges: [[{ subnet }]] } }];
  const network = JSON.stringify({ cniVersion: '1.0.0', name: 'own', plugins });
  await spare.sh('mkdir -p /etc/cni/net.d; cat >/etc/cni/net.d/10-own.conflist', network);
  await eventually(() => assertNodes(trial, trial.lab.hosts));
});

test('describe tells the node that Slipway built from the one that kubeadm joined', async (trial) => {
  const [own, spare] = await Promise.all(['n1', 'n2'].map((name) => trial.operator.run('describe', 'node', name)));
  expect(own).toMatch(/Roles: +control-plane\n[^]*etcd Member: +\w+ \(leader, healthy\)[^]*apply\/create/);
  expect(spare).toMatch(/Kubelet Version: +v1\.33\.4[^]*does not manage this node[^]*Events:\n/);
});

test('kubeadm lists the token as Slipway does, and the audit trail has its id alone', async (trial) => {
  const listed = await stock(trial, trial.host(1), OLD, 'kubeadm token list');
  const cells = (text: string) => linesOf(text).map((line) => line.trim().split(/ {2,}/).toSpliced(1, 1));
  expect(cells(listed).map(([first]) => first)).toEqual(['TOKEN', token]);
  expect(cells(await trial.operator.run('token', 'list'))).toEqual(cells(listed));
  const trail = await trial.operator.run('history', '--export', 'jsonl');
  expect(trail).toContain(token.slice(0, 6));
  expect(trail).not.toContain(token.slice(7));
});

test('a deleted token is unknown or expired, and kubeadm no longer lists it', async (trial) => {
  await trial.operator.run('token', 'delete', token.slice(0, 6));
  expect(await trial.operator.start('token', 'verify', token).exits(1)).toContain('unknown or expired');
  expect(await stock(trial, trial.host(1), OLD, 'kubeadm token list')).not.toContain(token);
});

test('kubeadm finds every certificate, with the expiry that Slipway reports', async (trial) => {
  const output = await stock(trial, trial.host(1), OLD, 'kubeadm certs check-expiration --output=json');
  const { certificates, certificateAuthorities } = jsonIn(output);
  const theirs = [...certificates, ...certificateAuthorities];
  expect(theirs.filter(({ missing, externallyManaged }) => missing || externallyManaged)).toEqual([]);
  const report = jsonIn(await trial.operator.run('certs', 'check', '--output=json'));
  const ours = report.hosts[0].certificates.filter(({ type }) => type !== 'kubelet');
  expect(Object.fromEntries(theirs.map(({ name, expirationDate }) => [name, Date.parse(expirationDate)]))).toEqual(
    Object.fromEntries(ours.map(({ name, expiresAt }) => [name.replace('/', '-'), expiresAt])),
  );
});

test('kubeadm upgrades the control plane, which keeps its CAs and its data', async (trial) => {
  const host = trial.host(1);
  await trial.kubectl('create', 'configmap', 'from-before');
  const before = await authorities(host);
  expect(await stock(trial, host, NEW, `kubeadm upgrade apply v${NEW} --yes ${WAIVED}`)).toContain('SUCCESS');
  expect(await apiServerVersion(host)).toBe(NEW);
  await eventually(async () => expect(await trial.kubectl('get', '--raw=/version')).toContain(`v${NEW}`));
  expect(await authorities(host)).toEqual(before);
  await trial.kubectl('get', 'configmap', 'from-before');

  // kubeadm may write a Corefile with an option that the lab's old CoreDNS does not know.
  const system = (...args: string[]) => trial.kubectl('--namespace=kube-system', ...args);
  const { Corefile } = (await trial.get('--namespace=kube-system', 'configmap', 'coredns')).data;
  const data = { Corefile: Corefile.replace(/^\s*disable .*\n/gm, '') };
  await system('patch', 'configmap', 'coredns', '--patch', JSON.stringify({ data }));
  await system('rollout', 'status', '--timeout=120s', 'daemonset/kube-proxy');
  expect(await system('get', 'daemonset', 'kube-proxy', '--output=yaml')).toContain(`kube-proxy:v${NEW}`);
  await eventually(() => assertNodes(trial, trial.lab.hosts));
});

test("the file from before kubeadm's upgrade cannot take the cluster back", async (trial) => {
  expect(await trial.operator.start('plan').exits(2)).toContain('[Downgrade]');
});
