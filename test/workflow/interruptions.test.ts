// test/scenarios/interruptions.test.ts goes further: it kills the command after every step, and after every change.
import { describe, expect, test, vi } from 'vitest';
import { KUBELET_DIR } from '../../cluster/paths.ts';
import { JOURNEYS, loseEveryReply } from './journeys.ts';
import { expectNoWork, expectState, office, running } from './rig.ts';

describe('with the reply to every change lost once, the same state is reached by', () => {
  for (const journey of Object.values(JOURNEYS)) test(journey.title, () => loseEveryReply(journey));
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
