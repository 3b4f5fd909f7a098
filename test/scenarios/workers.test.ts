// Long-lived workers under faults that take a while, with real Temporal and fake hosts.
import { afterAll, describe, expect, test } from 'vitest';
import { importKeyring, removeKey, rotateKeyring } from '../../workers/codec/keyring.ts';
import { NEW, OLD } from '../workflow/operator.ts';
import { cleanUp, eventually, expectRunning, newTeam } from '../workflow/team.ts';

afterAll(cleanUp);

const ONE = { hosts: ['cp1'] };
const TWO = { hosts: ['cp1', 'w1'] };

describe('a team', () => {
  test('has its operation finished by a second worker when the first is killed', async () => {
    const team = await newTeam('killed');
    const [ada, first] = await Promise.all([team.machine('ada'), team.worker('first', ONE, 0)]);
    const { reached } = first.holdAt(12);
    await ada.detach(ONE);
    await reached;
    const second = await team.worker('second', ONE);
    first.kill();
    const { state, steps } = await ada.wait(ONE);
    expect(state).toBe('done');
    expect(steps.some(({ attempts }) => attempts > 1)).toBe(true);
    expect(second.line.changes).not.toEqual([]);
    expectRunning(team.world, ONE.hosts, OLD);

    await first.logs({ message: 'unhealthy' });
    expect(await first.get('/healthz')).toMatchObject({ status: 503, text: expect.stringContaining('not answer') });
    first.mend();
    await eventually(async () => expect(await first.get('/healthz')).toEqual({ status: 200, text: 'ok\n' }));
  });

  test('hands on a step that outlasts the grace time', async () => {
    const team = await newTeam('hurried');
    const [ada, worker] = await Promise.all([team.machine('ada'), team.worker('worker', ONE, 100)]);
    const { reached } = worker.holdAt(12);
    await ada.detach(ONE);
    await reached;
    await worker.stop();
    await worker.logs({ message: 'attempt', outcome: 'interrupted' });
    await team.worker('next', ONE);
    expect(await ada.wait(ONE)).toMatchObject({ state: 'done' });
  });

  test("approves a teammate's upgrade, which a worker runs from a file that still has the old version", async () => {
    const team = await newTeam('approved');
    const file = { hosts: ['cp1', 'w1', 'w2'] };
    const [ada, bob] = await Promise.all([team.machine('ada'), team.machine('bob'), team.worker('worker', file)]);
    await ada.detach(file);
    expect(await ada.wait(file)).toMatchObject({ state: 'done' });
    await ada.detach({ ...file, version: NEW, cluster: { rollout: { canary: 1 } } });
    expect(await bob.wait(file)).toMatchObject({ state: 'waiting', waiting: { for: 'approval' } });
    expect(await bob.operator.steer('approve')).toMatchObject({ state: 'done' });
    expectRunning(team.world, file.hosts, NEW);
  });
  test("takes back a teammate's trial with a detached rollback", async () => {
    const team = await newTeam('tried');
    const tried = { ...TWO, version: NEW, cluster: { rollout: { trial: '24h' } } };
    const [ada, bob] = await Promise.all([team.machine('ada'), team.machine('bob'), team.worker('worker', TWO)]);
    const apiServer = () => team.world.machine('cp1').pods.byName.get('kube-apiserver').version;
    await ada.detach(TWO);
    expect(await ada.wait(TWO)).toMatchObject({ state: 'done' });
    await ada.detach(tried);
    expect(await ada.wait(tried)).toMatchObject({ state: 'waiting' });
    expect(apiServer()).toBe(NEW);

    await (await (await bob.open(tried)).propose({ command: 'rollback' }, { detach: true })).start();
    expect(await bob.wait(tried)).toMatchObject({ kind: 'rollback', state: 'done' });
    expect(apiServer()).toBe(OLD);
    expect(bob.operator.line.changes).toEqual([]);
    expectRunning(team.world, TWO.hosts, OLD);
  });

  test('is refused --detach when its only worker has just been killed', async () => {
    const team = await newTeam('bereft');
    const [ada, worker] = await Promise.all([team.machine('ada'), team.worker('worker', ONE, 0)]);
    worker.kill();
    await expect(ada.detach(ONE)).rejects.toMatchObject({ kind: 'refused', problems: [{ name: 'NoWorker' }] });
    worker.mend();
  });

  test('rotates its key under an open operation, which those with either keyring can steer', async () => {
    const team = await newTeam('rotated');
    const [ada, bob, worker] = await Promise.all([team.machine('ada'), team.machine('bob'), team.worker('w', TWO)]);
    team.world.machine('w1').up = false;
    await ada.detach(TWO);
    const { id } = await ada.wait(TWO);
    const rotated = await rotateKeyring(worker.home);
    await worker.logs({ message: 'serving', key: rotated[0].id });
    await importKeyring(ada.home, rotated);
    await ada.operator.leave();

    await ada.open(TWO);
    expect(await ada.operator.steer('retry')).toMatchObject({ id, state: 'parked' });
    await bob.open(TWO);
    expect(await bob.operator.steer('cancel')).toMatchObject({ id, state: 'cancelled' });
    expect(await ada.wait(TWO)).toMatchObject({ id, state: 'cancelled' });

    await removeKey(worker.home, team.keyring[0].id);
    await worker.logs({ message: 'keys changed', keys: [rotated[0].id] });
    team.world.machine('w1').up = true;
    await ada.operator.leave();
    await ada.detach(TWO);
    await bob.operator.leave();
    await expect(bob.wait(TWO)).rejects.toThrow(/another home folder, key/);
    expect(await ada.wait(TWO)).toMatchObject({ state: 'done' });
    expectRunning(team.world, TWO.hosts, OLD);
  });

  test('resumes an operation that is not detached after a rotation', async () => {
    const team = await newTeam('attended');
    const ada = await team.machine('ada');
    team.world.machine('w1').up = false;
    const { id } = await ada.operator.apply(ada.own(TWO));
    await ada.operator.leave();
    await rotateKeyring(ada.home);
    team.world.machine('w1').up = true;
    expect(await ada.wait(TWO)).toMatchObject({ id, state: 'parked' });
    expect(await ada.operator.apply(ada.own(TWO))).toMatchObject({ id, state: 'done' });
  });
});
