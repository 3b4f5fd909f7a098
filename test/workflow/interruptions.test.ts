// test/scenarios/interruptions.test.ts goes further: it kills the command after every single change.
import { describe, expect, test, vi } from 'vitest';
import { KUBELET_DIR } from '../../cluster/paths.ts';
import { JOURNEYS, killEverywhere, loseEveryReply } from './journeys.ts';
import { expectNoWork, expectState, office, running } from './rig.ts';

describe('with the reply to every change lost once, the same state is reached by', () => {
  for (const journey of Object.values(JOURNEYS)) test(journey.title, () => loseEveryReply(journey));
});

describe('killed after every step and taken over from an empty home, the same state is reached by', () => {
  // The further control-plane hosts of a new cluster take the steps of a join.
  const create = { ...JOURNEYS.create, to: { hosts: ['cp1', 'w1'] } };
  for (const journey of Object.values({ ...JOURNEYS, create })) {
    test(journey.title, async () => void (await killEverywhere(journey, 'step', 'take over')));
  }
});

describe('a write that was delayed on its way is refused', () => {
  const FLAGS = `${KUBELET_DIR}/kubeadm-flags.env`;
  const verbose = (v) => ({ ...JOURNEYS.create.to, entries: { w1: { kubeletArgs: { v } } } });

  /** Kills a command while its write to w1 is on the way. Gives a function that lets the write arrive. */
  async function delayedWrite(operator) {
    const { line } = operator;
    let arrive;
    line.before = ({ host }) => host === 'w1' && new Promise((resolve) => ((arrive = resolve), operator.kill()));
    await operator.apply(verbose('2'));
    return () => {
      line.cut = false;
      arrive();
      return vi.waitUntil(() => line.errors[0] ?? line.changes.find(({ host }) => host === 'w1'));
    };
  }

  test('after a later operation has changed the host', async () => {
    const { world, operator } = await running(JOURNEYS.create.to);
    const arrive = await delayedWrite(operator);
    const successor = office.operator(world);
    expectState(await successor.apply(verbose('4'), { takeOver: true }), 'done');
    expect(await arrive()).toMatchObject({ kind: 'held', problems: [{ name: 'Fenced' }] });
    expect(world.machine('w1').disk.text(FLAGS)).toContain('--v=4');
    await expectNoWork(successor, verbose('4'));
  });

  test('after a later attempt of the same operation has', async () => {
    const { world, operator } = await running(JOURNEYS.create.to);
    const arrive = await delayedWrite(operator);
    expectState(await operator.apply(verbose('2')), 'done');
    expect(await arrive()).toMatchObject({ kind: 'transient', problems: [{ name: 'Fenced' }] });
    expect(world.restarts).toEqual(['w1 kubelet']);
  });
});
