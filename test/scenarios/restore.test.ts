// Backups of real clusters, restored after their control plane is lost.
import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import { Trial } from '../harness/trial.ts';
import { callWebFrom, deployWeb } from '../harness/workload.ts';

const RESTORE = ['restore', 'lab.backup', '--key', 'backup.key', '--yes'];
const BACKUP = ['backup', '--out', 'lab.backup', '--key', 'backup.key'];
const PATIENCE = { timeout: 120_000, interval: 1000 };
let trial: Trial;
let failed = false;

afterEach(({ task }) => {
  failed ||= task.result?.state === 'fail';
});

const note = (name: string) => trial.kubectl('create', 'configmap', name, `--from-literal=note=${name}`);
const notes = async () => (await trial.get('configmaps')).items.flatMap(({ data }) => data.note ?? []);
const containers = () => trial.kubectl('get', 'pods', '-l', 'app=web', '-o', 'jsonpath={..containerID}');
const revision = async () =>
  BigInt(JSON.parse(await trial.kubectl('get', '--raw', '/api/v1/namespaces')).metadata.resourceVersion);

async function nodes(): Promise<string[]> {
  const lines = (await trial.kubectl('get', 'nodes', '--no-headers')).trim().split('\n');
  return lines.map((line) => line.replace(/^(\S+) +(\S+) .* (\S+)$/, '$1 $2 $3'));
}

async function createWithWorkload(name: string, shape): Promise<void> {
  trial = await Trial.start(name, shape);
  await trial.create();
  await Promise.all([deployWeb(trial.lab), note('before'), trial.operator.run('backup', '--new-key', 'backup.key')]);
}

/** The kubeconfig is from before the loss. A new pod on a control-plane host must reach the Service by its name. */
async function expectRestored(): Promise<void> {
  await trial.operator.run('plan', '--exit-code');
  expect(await notes()).toEqual(['before']);
  await expect.poll(nodes, PATIENCE).toEqual(trial.hosts.map(({ name }) => `${name} Ready v${trial.version}`).sort());
  expect((await callWebFrom(trial.lab, 'n1')).answer).toMatch(/^web-/);
}

describe('three control-plane hosts and two workers', () => {
  beforeAll(async () => {
    await createWithWorkload('restore', { version: '1.34.3', controlPlane: 3, workers: 2 });
    await trial.operator.run(...BACKUP);
  });
  afterAll(() => trial?.finish(failed));

  test('come back on two reinstalled hosts and a new one after the whole control plane is destroyed', async () => {
    const [n1, n2, n3] = trial.controlPlane;
    const running = await containers();
    await note('after');
    const [n6] = await Promise.all([trial.lab.addHost(), n1.wipe(), n2.wipe(), n3.kill()]);
    trial.controlPlane = [n1, n2, n6];
    await trial.writeFile();

    expect(await trial.operator.run(...RESTORE)).toContain('delete the Nodes of the replaced control-plane hosts n3');
    await expectRestored();
    expect(await containers(), 'The workload ran on.').toBe(running);
  });

  test('come back after the quorum is lost, though the restore is killed half-way', async () => {
    const [first, survivor, third] = trial.controlPlane;
    await note('after');
    const before = await revision();
    await Promise.all([first.wipe(), third.wipe()]);

    const killed = trial.operator.start(...RESTORE);
    const manifests = () => first.sh('ls /etc/kubernetes/manifests; true');
    expect(await killed.progress(({ phase }) => phase === 'etcd/restore')).toBeDefined();
    await expect.poll(manifests, { ...PATIENCE, interval: 100 }).toContain('etcd-restore.yaml');
    await killed.kill();
    expect(await trial.operator.start('apply', '--yes').exits(2)).toContain('A restore was begun');

    expect(await trial.operator.run(...RESTORE)).toContain('Resuming');
    await expectRestored();
    expect(await revision()).toBeGreaterThan(before + 100_000n);
    expect(await survivor.sh('ls /var/lib/etcd/former-member-*/snap')).toContain('db');
  });
});

describe('an upgraded cluster', () => {
  beforeAll(() => createWithWorkload('restore-upgrade', { version: '1.33.4', controlPlane: 1, workers: 2 }));
  afterAll(() => trial?.finish(failed));

  test('goes back to the version and the data from before its upgrade', async () => {
    await trial.writeFile({ version: '1.34.3' });
    await trial.operator.run('apply', '--yes');
    await note('after');
    await trial.operator.run(...BACKUP, '--before-upgrade');

    await trial.writeFile();
    await trial.operator.run(...RESTORE);
    await trial.operator.run('apply', '--yes');
    await expectRestored();
  });
});
