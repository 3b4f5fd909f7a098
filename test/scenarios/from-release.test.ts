// What the first release wrote, in the hands of this one: a cluster, a home, a trail, a backup and a saved plan.
import { mkdir, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { expect } from 'vitest';
import { chain } from '../harness/chain.ts';
import { assertConverged } from '../harness/health.ts';
import { authorities, instances, onEach } from '../harness/hosts.ts';
import { Operator, operatorEnvironment } from '../harness/operator.ts';
import { buildRelease, root } from '../harness/program.ts';
import { command } from '../lab/process.ts';

/** It defines format 1 of all that is stored. */
const RELEASE = '1de7b74';

const test = chain('from-release', { version: '1.33.4', controlPlane: 1, workers: 1 });

let released: Operator;

/** As its users wrote it, with no word on host keys or encryption. */
const write = (trial, cluster = {}) => trial.writeFile({ cluster: { ssh: { hostKeys: undefined }, ...cluster } });
const labelled = (trial) => [
  { address: trial.host(1).address, role: 'control-plane' },
  { address: trial.host(2).address, role: 'worker', labels: { rack: 'a' } },
];
const secret = async (trial) => atob((await trial.get('secret', 'kept')).data.word);

async function policy(trial, name: string) {
  const path = join(trial.lab.dir, 'policy.json');
  const type = { apiVersion: 'networking.k8s.io/v1', kind: 'NetworkPolicy' };
  await writeFile(path, JSON.stringify({ ...type, metadata: { name }, spec: { podSelector: {} } }));
  return trial.kubectl('create', '-f', path);
}

test('the release builds a cluster, backs it up, saves a plan and leaves an operation parked', async (trial) => {
  released = new Operator(trial.lab, await buildRelease(RELEASE, trial.lab.dir), trial.log);
  await write(trial);
  await released.run('apply', '--yes');
  await released.run('kubeconfig', '--out', trial.kubeconfig);
  await trial.kubectl('create', 'secret', 'generic', 'kept', '--from-literal=word=swordfish');
  await policy(trial, 'earlier');
  await released.run('backup', '--new-key', 'backup.key');
  await released.run('backup', '--out', 'old.backup', '--key', 'backup.key');
  await write(trial, { hosts: labelled(trial), rollout: { hooks: { before: { run: 'false', timeout: '1s' } } } });
  await released.run('plan', '--out', 'old.plan');
  await released.start('apply', '--yes').exits(3);
});

test('this one reads it all, and applies with no restart and no loss', async (trial) => {
  const { operator } = trial;
  const look = () => Promise.all([onEach(trial.hosts, instances), authorities(trial.host(1))]);
  const before = await look();
  expect(await operator.run('status')).toMatch(/default\/earlier[^]*parked/);
  expect(await operator.start('apply', '--plan', 'old.plan').exits(2)).toContain('stale');
  await write(trial, { hosts: labelled(trial) });
  expect(await operator.run('apply', '--yes')).toContain('This replaces operation');
  expect(await look()).toEqual(before);
  expect(await secret(trial)).toBe('swordfish');
  await assertConverged(trial);
  await operator.run('history', '--verify');
  const { records } = JSON.parse(await operator.run('history', '--output=json'));
  expect(records.map(({ kind }) => kind)).toEqual(['apply', 'apply', 'backup', 'kubeconfig', 'apply']);
  await expect(policy(trial, 'later')).rejects.toThrow('does not enforce NetworkPolicy');
});

test("a new home is refused until one host's key is pinned, and then knows the others from the record", async (trial) => {
  const other = trial.anotherOperator('other');
  expect(await other.start('plan').exits(2)).toContain('HostKeyUnknown');
  const [, hostKey] = /hostKey: '(\S+)'/.exec(await trial.operator.run('host-keys'));
  const [first, second] = labelled(trial);
  await write(trial, { hosts: [{ ...first, ssh: { hostKey } }, second] });
  await other.run('plan', '--exit-code');
});

test("an upgrade that the release began is finished, and the release's example program runs", async (trial) => {
  const { operator, lab } = trial;
  trial.version = '1.34.3';
  await write(trial, { hosts: labelled(trial) });
  const upgrade = released.start('apply', '--yes');
  expect(await upgrade.progress(({ phase, what }) => phase === 'control-plane' && what === 'done')).toBeDefined();
  await released.crash();
  expect(await operator.run('apply', '--yes')).toContain('This replaces operation');
  await assertConverged(trial);
  await operator.run('history', '--verify');

  const [, example] = /```ts\n(.*?)```/s.exec(
    await command('git', ['show', `${RELEASE}:docs/library.md`], { cwd: root }),
  );
  const library = join(dirname(trial.programs.slipway), 'index.js');
  await mkdir(join(lab.dir, 'node_modules/slipway'), { recursive: true });
  await writeFile(join(lab.dir, 'node_modules/slipway/index.js'), `export * from ${JSON.stringify(library)};`);
  await writeFile(join(lab.dir, 'node_modules/slipway/package.json'), '{"type": "module"}');
  await writeFile(join(lab.dir, 'example.mjs'), example);
  await write(trial, { hosts: labelled(trial).map((host) => ({ ...host, labels: { rack: 'b' } })) });
  const env = operatorEnvironment(lab, trial.programs, operator.home);
  const { stdout } = await lab.run(process.execPath, ['example.mjs'], { cwd: lab.dir, env });
  expect(stdout).toBe('lab: 2 of 2 hosts answer\nThe operation is done.\n');
});

test("the release's backup is restored", async (trial) => {
  await trial.kubectl('delete', 'secret', 'kept');
  await trial.operator.run('restore', 'old.backup', '--key', 'backup.key', '--yes');
  expect(await secret(trial)).toBe('swordfish');
  await trial.operator.run('apply', '--yes');
  await assertConverged(trial);
});
