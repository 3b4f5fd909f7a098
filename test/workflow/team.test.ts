// Detached operations and long-lived workers, through an endpoint that demands a certificate and an API key.
import { copyFile, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, describe, expect, test, vi } from 'vitest';
import { run } from '../../cli/program.ts';
import { rotateKeyring } from '../../workers/codec/keyring.ts';
import { runWorker } from '../../workers/operator/worker.ts';
import { addressOf, OLD } from './operator.ts';
import { ALL, cleanUp, eventually, expectRunning, newTeam, temporal } from './team.ts';

const wiring = vi.hoisted(() => ({ options: undefined }));
vi.mock('../../client/cluster.ts', async (original) => {
  const real = await original();
  return { ...real, openCluster: (file, options) => real.openCluster(file, options.hosts ? options : wiring.options) };
});
afterAll(cleanUp);

const ONE = { hosts: ['cp1'] };
const TWO = { hosts: ['cp1', 'w1'] };
const refusal = (name, reason) => ({
  kind: 'refused',
  problems: [expect.objectContaining({ name, reason: expect.stringMatching(reason) })],
});

async function slipway({ operator, own }, file, words) {
  const path = await operator.write(own(file));
  wiring.options = { env: operator.env, hosts: operator.line.host, pollMs: 1, backoffMs: 1 };
  const said = { stdout: '', stderr: '' };
  const spies = Object.keys(said).map((name) =>
    vi.spyOn(process[name], 'write').mockImplementation((text) => Boolean((said[name] += text))),
  );
  const code = await run([...words.split(' '), '-f', path], new AbortController().signal);
  spies.forEach((spy) => spy.mockRestore());
  return { code, ...said };
}

describe.concurrent('a team', () => {
  test('is refused --detach when no worker has its key, though one serves the cluster', async () => {
    const team = await newTeam('unserved');
    const [ada] = await Promise.all([team.machine('ada'), team.worker('worker', ONE)]);
    const [{ id }] = await rotateKeyring(ada.home);
    await expect(ada.detach(ONE)).rejects.toMatchObject(refusal('NoWorker', `key ${id} .* cluster unserved`));
    expect(await (await ada.open(ONE)).current()).toBeUndefined();
  });

  test("starts, watches and steers from its own machines, and the work is done with the worker's files", async () => {
    const team = await newTeam('steered');
    const [ci, bob, worker] = await Promise.all([team.machine('ci'), team.machine('bob'), team.worker('worker', TWO)]);
    expect(await slipway(bob, TWO, 'status --wait')).toMatchObject({ code: 2 });
    team.world.machine('w1').up = false;
    const started = await slipway(ci, TWO, 'apply --yes --detach -o json');
    expect(started.code, started.stderr).toBe(0);
    await rm(ci.folder, { recursive: true });
    const { id } = JSON.parse(started.stdout).operation;

    expect(await slipway(bob, TWO, 'status --wait')).toMatchObject({ code: 3, stderr: expect.stringContaining(id) });
    expect(await slipway(bob, TWO, 'status')).toMatchObject({ stdout: expect.stringContaining('is parked') });
    expect((await slipway(bob, TWO, 'apply --detach')).stdout).toContain(id);
    expect(await slipway(bob, TWO, 'status --wait')).toMatchObject({ code: 3 });
    team.world.machine('w1').up = true;
    expect(await slipway(bob, TWO, 'retry')).toMatchObject({ code: 0 });
    expectRunning(team.world, TWO.hosts, OLD);

    expect([ci, bob].flatMap(({ operator }) => operator.line.changes)).toEqual([]);
    expect([...worker.logins]).toEqual([`worker ${worker.keyFile}`]);
    await worker.logs({ message: 'attempt', operation: id, host: addressOf('w1'), outcome: 'transient' });
    const done = 'slipway_operation_state{cluster="steered",state="done"} 1';
    await eventually(async () => expect((await worker.get('/metrics')).text).toContain(done));
    expect((await worker.get('/metrics')).text).toMatch(/attempts_total\{.*activity="stage",outcome="done"\} [1-9]/);
  });

  test('is told what the worker lacks, and the worker takes up a corrected file', async () => {
    const team = await newTeam('lacking');
    const [ada, worker] = await Promise.all([team.machine('ada'), team.worker('worker', ONE)]);
    await expect(ada.detach(TWO)).rejects.toMatchObject(refusal('WorkerFiles', `no host ${addressOf('w1')}`));
    await writeFile(worker.path, 'hosts: [');
    await worker.logs({ message: 'file ignored' });
    await copyFile(await worker.operator.write(worker.own(TWO)), worker.path);
    await rm(worker.keyFile);
    await expect(ada.detach(TWO)).rejects.toMatchObject(refusal('WorkerFiles', 'cannot read its SSH key'));
    await writeFile(worker.keyFile, '');
    await writeFile(join(worker.folder, `kubelet-${OLD}`), 'another build');
    await expect(ada.detach(TWO)).rejects.toMatchObject(refusal('WorkerFiles', `lacks the kubelet ${OLD}`));
    expect(worker.line.changes).toEqual([]);
  });

  test('loses no attempt to a graceful stop, and can finish without workers', async () => {
    const team = await newTeam('stopped');
    const [ada, worker] = await Promise.all([team.machine('ada'), team.worker('worker', ONE)]);
    const { reached, release } = worker.holdAt(12);
    await ada.detach(ONE);
    await reached;
    const stopped = worker.stop();
    await worker.logs({ message: 'stopping' });
    expect(await worker.get('/healthz')).toEqual({ status: 503, text: 'It is stopping.\n' });
    release();
    await stopped;
    const late = worker.log.slice(worker.log.findIndex(({ message }) => message === 'stopping'));
    expect(new Set(late.flatMap(({ outcome }) => outcome ?? []))).toEqual(new Set(['done']));
    await expect(worker.get('/healthz')).rejects.toThrow();

    expect(await ada.operator.apply(ada.own(ONE))).toMatchObject({ state: 'done' });
    expectRunning(team.world, ONE.hosts, OLD);
  });
});

test('a command and a worker that the endpoint does not let in are told which setting is at fault', async () => {
  const team = await newTeam('denied');
  const cases = [
    [{ TEMPORAL_API_KEY: 'hunter2' }, 'does not accept the credentials'],
    [{ TEMPORAL_API_KEY: '' }, 'does not accept the credentials'],
    [{ TEMPORAL_TLS_CLIENT_CERT_PATH: '', TEMPORAL_TLS_CLIENT_KEY_PATH: '' }, 'demands a client certificate'],
    [temporal.envOf(await temporal.issue('mallory', { stranger: true })), 'does not accept the client certificate'],
    [{ TEMPORAL_TLS_SERVER_CA_CERT_PATH: '' }, 'its certificate is not trusted'],
    [{ TEMPORAL_TLS_SERVER_NAME: 'other.invalid' }, 'for another name'],
  ];
  for (const [index, [env, why]] of cases.entries()) {
    const { open, operator, own } = await team.machine(`person-${index}`, env);
    const error = await (await open(ONE)).proposeApply(ALL).catch((reason) => reason);
    expect(error).toMatchObject(refusal('TemporalAccess', why));
    expect(JSON.stringify(error.problems)).not.toContain('hunter2');
    const worker = runWorker({
      ...{ env: operator.env, files: [await operator.write(own(ONE))], listen: { host: '127.0.0.1', port: 0 } },
      ...{ graceMs: 0, log: () => undefined, signal: new AbortController().signal },
    });
    await expect(worker).rejects.toMatchObject(refusal('TemporalAccess', why));
  }
});
