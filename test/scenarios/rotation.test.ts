// Every key of a cluster under load is replaced, access is taken back, and an expired CA is recovered from.
import { copyFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { chain } from '../harness/chain.ts';
import { eventually } from '../harness/eventually.ts';
import { assertConverged, assertHealthy } from '../harness/health.ts';
import { linesOf, onEach, PKI } from '../harness/hosts.ts';
import { assertGone, expireAuthorities, privateKeys } from '../harness/keys.ts';
import { installKubeletAsPackage } from '../harness/kubeadm-host.ts';
import { assertDataAndQuorum, lostWrites, monitored } from '../harness/monitor.ts';
import { tracesOf } from '../harness/secrets.ts';
import { apiCallGaps, callWebFrom, deployApiCallers, deployWeb } from '../harness/workload.ts';

const test = chain('rotation', { version: '1.34.3', controlPlane: 3, workers: 2 });

const former = { keys: [], token: '', cipherPrefix: '' };
const writes: string[] = [];
const fileOf = (trial, name) => join(trial.lab.dir, name);
const using = (trial, name, ...args) => trial.lab.kubectl(fileOf(trial, name), '--request-timeout=10s', ...args);

/** What each former credential gets. They trust the present CAs, so that only the server can be the one to refuse. */
async function answersToTheFormer(trial) {
  const host = trial.host(1);
  const status = (url, ca, args) =>
    host.sh(`curl -qs -o /dev/null -w '%{http_code}' --max-time 10 --cacert ${PKI}/${ca} ${args} ${url} || true`);
  const api = `https://${host.address}:6443/api`;
  return {
    admin: await status(api, 'ca.crt', '--cert /root/admin.pem'),
    etcd: await status('https://127.0.0.1:2379/version', 'etcd/ca.crt', '--cert /root/etcd.pem'),
    token: await status(api, 'ca.crt', `-H 'Authorization: Bearer ${former.token}'`),
  };
}

const membersHolding = async (trial, text) =>
  Object.values(
    await onEach(trial.controlPlane, (host) => host.sh(`grep -laF ${text} /var/lib/etcd/member/snap/db || [ $? = 1 ]`)),
  ).filter(Boolean).length;

async function underLoad(trial, work) {
  const report = await monitored(trial, work);
  writes.push(...report.acknowledged);
  assertDataAndQuorum(report);
  expect(report.mostDown).toHaveLength(1);
  expect.soft(Math.max(report.writeGap, report.callGap)).toBeLessThanOrEqual(2000);
}

test('five hosts become a cluster with workloads, Secrets and credentials of every kind', async (trial) => {
  await trial.create();
  await Promise.all([deployWeb(trial.lab), deployApiCallers(trial.lab, trial.version)]);
  await trial.kubectl('create', 'secret', 'generic', 'early', '--from-literal=value=kept');
  const annotations = { 'kubernetes.io/service-account.name': 'default' };
  const legacy = { apiVersion: 'v1', kind: 'Secret', type: 'kubernetes.io/service-account-token' };
  await writeFile(
    fileOf(trial, 'legacy.json'),
    JSON.stringify({ ...legacy, metadata: { name: 'legacy', annotations } }),
  );
  await trial.kubectl('create', '-f', fileOf(trial, 'legacy.json'));
  await copyFile(trial.kubeconfig, fileOf(trial, 'former.conf'));
  await trial.host(1).sh(`cat ${PKI}/etcd/healthcheck-client.crt ${PKI}/etcd/healthcheck-client.key >/root/etcd.pem
awk '/client-.*-data/ {print $2}' /etc/kubernetes/admin.conf | while read data; do echo $data | base64 -d; done >/root/admin.pem`);
  former.token = (await trial.kubectl('create', 'token', 'default', '--duration=24h')).trim();
  former.keys = await privateKeys(trial.hosts);
  former.cipherPrefix = `secretbox:v1:${/slipway-\w+/.exec(await trial.host(1).sh(`cat ${PKI}/encryption.yaml`))[0]}`;
  expect(await membersHolding(trial, former.cipherPrefix)).toBe(3);
});

test('a view kubeconfig cannot write, and a revoked one is refused within 5 s', async (trial) => {
  await trial.operator.run('kubeconfig', '--user=ada', '--role=view', '--namespace=default', '--out=ada.conf');
  expect(await using(trial, 'ada.conf', 'get', 'deployments')).toContain('web');
  await expect(using(trial, 'ada.conf', 'create', 'configmap', 'hers')).rejects.toThrow('forbidden');
  await expect(using(trial, 'ada.conf', 'get', 'pods', '-n', 'kube-system')).rejects.toThrow('Forbidden');
  const other = trial.anotherOperator('colleague');
  expect(await other.run('kubeconfig', 'list')).toMatch(/ada +view +default +active/);
  await other.run('kubeconfig', 'revoke', 'ada', '--reason=has left');
  const servers = trial.controlPlane.map(({ address }) => `--server=https://${address}:6443`);
  // Asked at once, and only once.
  for (const server of servers)
    await expect(using(trial, 'ada.conf', server, 'get', 'pods')).rejects.toThrow('Forbidden');
  expect(await trial.operator.run('history', '--kind=kubeconfig')).toContain('has left');
});

test('the cluster moves to new keys under load, and says what still needs the former', async (trial) => {
  await underLoad(trial, async () => {
    const output = await trial.operator.start('certs', 'rotate', 'all', '--yes').exits(6);
    for (const words of ['4 pods (default/api-caller', '1 token Secret (default/legacy)', '1 kubeconfig ('])
      expect(output).toContain(words);
    expect(await trial.operator.start('certs', 'rotate', 'all', '--yes', '--restart-pods').exits(6)).not.toMatch(
      /\d pods? \(/,
    );
  });
  expect(await answersToTheFormer(trial)).toEqual({ admin: '200', etcd: '200', token: '200' });
  expect((await trial.operator.run('certs', 'bundle')).match(/BEGIN CERTIFICATE/g)).toHaveLength(2);
  await trial.logIn();
});

test('another home approves, and the former keys are retired under load', async (trial) => {
  await underLoad(trial, () => trial.anotherOperator('approver').run('approve'));
  const gaps = await apiCallGaps(trial.workers);
  trial.log.say(`The longest failure of each pod that calls the API, in seconds: ${JSON.stringify(gaps)}`);
  expect(Object.keys(gaps)).toHaveLength(4);
  expect.soft(Math.max(...Object.values(gaps))).toBeLessThanOrEqual(2);
});

test('nothing of the former keys works or is left', async (trial) => {
  expect(await answersToTheFormer(trial)).toEqual({ admin: '401', etcd: '000', token: '401' });
  await expect(using(trial, 'former.conf', 'get', 'nodes')).rejects.toThrow('unknown authority');
  await assertGone(trial.hosts, former.keys);
  expect(await membersHolding(trial, former.cipherPrefix)).toBe(0);
  expect(atob((await trial.get('secret', 'early')).data.value)).toBe('kept');
  const { data } = await trial.get('configmap', 'extension-apiserver-authentication', '-n', 'kube-system');
  expect(JSON.stringify(data).match(/BEGIN CERTIFICATE/g)).toHaveLength(2);
  const keys = [...former.keys, ...(await privateKeys(trial.hosts))];
  expect((await tracesOf(trial.operator)).filter(({ content }) => keys.some((key) => content.includes(key)))).toEqual(
    [],
  );
  await assertConverged(trial);
});

test('a new host joins, and so does one by stock kubeadm', async (trial) => {
  const [own, spare] = [await trial.lab.addHost(), await trial.lab.addHost()];
  trial.workers.push(own);
  await trial.writeFile();
  await Promise.all([trial.operator.run('apply', '--yes'), installKubeletAsPackage(spare, trial.version)]);
  await assertConverged(trial);
  const output = await trial.operator.run('token', 'create', '--print-join-command');
  const [line] = linesOf(output).filter((each) => each.startsWith('kubeadm join '));
  await spare.sh(`PATH=$PATH:/lab/${trial.version} timeout 300 ${line} --ignore-preflight-errors=SystemVerification`);
  await trial.kubectl('get', 'node', spare.name);
  await spare.kill();
  await trial.kubectl('delete', 'node', spare.name);
});

test('a cluster whose CAs have expired is recovered', async (trial) => {
  await expireAuthorities(trial.host(1), trial.hosts);
  await onEach(trial.hosts, (host) => host.reboot());
  await expect(trial.kubectl('get', '--raw=/readyz', '--request-timeout=3s')).rejects.toThrow();
  expect(await trial.operator.run('status')).toContain('certs rotate ca');
  await trial.operator.run('certs', 'rotate', 'ca', '--yes', '--restart-pods');
  await trial.logIn();
  await eventually(() => assertHealthy(trial));
  expect((await callWebFrom(trial.lab, 'n2')).answer).toMatch(/^web-/);
  await assertConverged(trial);
  expect(await lostWrites(trial, writes)).toEqual([]);
});
