import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { chain } from '../harness/chain.ts';
import { keysOn, secretsIn } from '../harness/secrets.ts';

const test = chain('audit', { version: '1.33.4', controlPlane: 3, workers: 1 });
const TRAIL = '/var/lib/slipway/audit/lab/trail.jsonl';

test('a join fails, and is retried', async (trial) => {
  await trial.writeFile();
  const worker = trial.host(4);
  const apply = trial.operator.start('apply', '--yes', '--reason', 'new cluster');
  await apply.progress(({ who, phase, what }) => who === 'cluster' && phase === 'claim' && what === 'done');
  await worker.partition();
  await apply.exits(3);
  await worker.heal();
  await trial.operator.run('retry', '--reason', 'cable replaced');
});

test('the cluster is upgraded, and a kubeconfig is issued meanwhile', async (trial) => {
  trial.version = '1.34.3';
  await trial.writeFile();
  const apply = trial.operator.start('apply', '--yes', '--reason', 'spring upgrade');
  await apply.progress(({ who }) => who === 'n1');
  await trial.logIn();
  await apply.exits(0);
});

test("without Temporal's database, the home and a control-plane host, history shows all of it", async (trial) => {
  const { operator, lab } = trial;
  const keys = await keysOn(trial.hosts);
  await operator.forgetHome();
  await trial.host(1).wipe();

  const { records } = JSON.parse(await operator.run('history', '--output', 'json'));
  expect(records).toMatchObject([
    { kind: 'kubeconfig', outcome: 'done' },
    { reason: 'spring upgrade', outcome: 'done', versions: { before: '1.33.4', after: '1.34.3' } },
    { reason: 'new cluster', outcome: 'done', commands: [{ command: 'retry', hosts: [trial.host(4).address] }] },
  ]);
  expect(await operator.run('history', records[2].id)).toMatch(
    /n4 \S+ attempt 1 failed[^]*n4 \S+ parked[^]*retry n4 by .*cable replaced[^]*n4 kubelet-start: done/,
  );
  expect(await operator.run('history', records[1].id)).toMatch(/\+.*kube-apiserver:v1\.34\.3/);
  expect(await operator.run('history', '--verify')).toMatch(/behind[^]*whole[^]*whole[^]*intact/);

  await trial.host(1).kill();
  await operator.run('history', '--export', 'jsonl', '--out', 'trail.jsonl');
  expect(secretsIn(await readFile(join(lab.dir, 'trail.jsonl')), keys)).toEqual([]);
  await operator.run('history', '--verify', 'trail.jsonl');
  await trial.host(1).boot();
});

test('an edited or removed record fails --verify, on a host and in an export', async (trial) => {
  const { operator, lab } = trial;
  const host = trial.host(2);
  const [exported, held] = [await readFile(join(lab.dir, 'trail.jsonl'), 'utf8'), await host.sh(`cat ${TRAIL}`)];
  const tamperings = {
    'was edited': (text: string) => text.replace(/"state":"done"/, '"state":"failed"'),
    'were removed': (text: string) => text.split('\n').toSpliced(-3, 1).join('\n'),
  };
  for (const [finding, tamper] of Object.entries(tamperings)) {
    await writeFile(join(lab.dir, 'altered.jsonl'), tamper(exported));
    expect(await operator.start('history', '--verify', 'altered.jsonl').exits(1)).toContain(finding);
    await host.sh(`cat >${TRAIL}`, tamper(held));
    expect(await operator.start('history', '--verify').exits(1)).toMatch(new RegExp(`${host.address}: [^]*${finding}`));
  }
});
