// A cluster under a company's CA moves to another, killed in every stage, and an earlier backup is restored.
import { join } from 'node:path';
import { expect } from 'vitest';
import { companyCa } from '../fixtures/company-ca.ts';
import { chain } from '../harness/chain.ts';
import { assertConverged } from '../harness/health.ts';
import { PKI } from '../harness/hosts.ts';
import { assertGone, privateKeys } from '../harness/keys.ts';
import { tracesOf } from '../harness/secrets.ts';

const test = chain('rotation-kills', { version: '1.34.3', controlPlane: 1, workers: 1 });

const file = { kubelet: { serverTLSBootstrap: true } };
let first, second, formerKeys;
const backupOf = (trial) => ['cluster.backup', 'backup.key'].map((name) => join(trial.lab.dir, name));
const secretIn = async (trial) => atob((await trial.get('secret', 'early')).data.value);

test("a cluster is created with a company's intermediate CA, and a client that trusts the root accepts it", async (trial) => {
  [first, second] = ['first', 'second'].map((name) => companyCa(join(trial.lab.dir, name)));
  await trial.writeFile(file);
  await trial.operator.run('apply', '--yes', '--ca-from', first.folder);
  await trial.logIn();
  const url = `https://${trial.lab.endpoint}/readyz`;
  expect(await trial.host(2).sh(`cat >/root/root.crt; curl -qsSf --cacert /root/root.crt ${url}`, first.root)).toBe(
    'ok',
  );
  await trial.kubectl('create', 'secret', 'generic', 'early', '--from-literal=value=kept');
  const [path, key] = backupOf(trial);
  await trial.operator.run('backup', '--new-key', key);
  await trial.operator.run('backup', '--out', path, '--key', key);
  formerKeys = await privateKeys(trial.hosts);
});

test('killed in each stage, the rotation is finished from other homes', async (trial) => {
  const rotate = () => trial.operator.start('certs', 'rotate', 'all', '--from', second.folder, '--yes', '--take-over');
  async function killAt(command, phase: string) {
    expect(
      await command.progress((event) => event.phase === phase && event.what === 'started'),
      command.output,
    ).toBeDefined();
    await new Promise((resolve) => setTimeout(resolve, phase.endsWith('control-plane') ? 3000 : 0));
    await trial.operator.forgetHome();
  }
  for (const phase of ['trust/control-plane', 'move/kubelet', 'restart/pods']) await killAt(rotate(), phase);
  await rotate().exits(6);
  await killAt(trial.operator.start('approve'), 'serve/control-plane');
  for (const phase of ['retire/control-plane', 'etcd/defrag']) await killAt(rotate(), phase);
  await rotate().exits(0);
  await trial.logIn();
  expect(await trial.host(2).sh(`cat ${PKI}/ca.crt`)).toBe(second.cert);
  await assertGone(trial.hosts, formerKeys);
  const lines = [first, second].map(({ key }) => key.split('\n')[2]).concat(await privateKeys(trial.hosts));
  expect(
    (await tracesOf(trial.operator)).filter(({ content }) => lines.some((line) => content.includes(line))),
  ).toEqual([]);
  expect(await secretIn(trial)).toBe('kept');
  expect(await trial.kubectl('get', '--raw=/api/v1/nodes/n2/proxy/healthz')).toBe('ok');
  await assertConverged(trial);
});

test('the earlier backup restores, and says that it brings the former keys back', async (trial) => {
  const [path, key] = backupOf(trial);
  expect(await trial.operator.run('restore', path, '--key', key, '--yes')).toContain(
    'from before the rotation of the CAs',
  );
  await trial.logIn();
  expect(await trial.host(2).sh(`cat ${PKI}/ca.crt`)).toBe(first.cert);
  expect(await secretIn(trial)).toBe('kept');
  await assertConverged(trial);
});
