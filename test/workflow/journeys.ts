// The operations that must survive an interruption anywhere, and the ways of interrupting them.
import { Context } from '@temporalio/activity';
import { expect } from 'vitest';
import { Failure } from '../../cluster/problem.ts';
import type { Change } from '../fakes/line.ts';
import { stateOf } from '../fakes/state.ts';
import type { File } from './operator.ts';
import { CONTROL_PLANE, deploy, expectNoWork, expectState, NEW, office, running, setting } from './rig.ts';

export interface Journey {
  title: string;
  from?: File;
  to: File;
  removes?: string;
}

const whole = { hosts: [...CONTROL_PLANE, 'w1', 'w2'] };
const without = (host: string) => ({ hosts: whole.hosts.filter((each) => each !== host) });

export const JOURNEYS = {
  create: { title: 'creating a cluster', to: whole },
  joinWorker: { title: 'joining a worker', from: whole, to: { hosts: [...whole.hosts, 'w3'] } },
  joinControlPlane: { title: 'joining a control-plane host', from: whole, to: { hosts: [...whole.hosts, 'cp4'] } },
  upgrade: { title: 'an upgrade', from: whole, to: { ...whole, version: NEW } },
  removeWorker: { title: 'removing a worker', from: whole, to: without('w2'), removes: 'w2' },
  removeLeader: { title: "removing etcd's leader", from: whole, to: without('cp1'), removes: 'cp1' },
} satisfies Record<string, Journey>;

const VOLATILE = [
  /"(revision|id|ca|epoch|since|startedAt|sha256|operation|server|resourceVersion|uid)\\?": ?(\[.*?]|[^,}]*)/g,
  /slipway.io\/(revision|cordoned-by)\W+[\w.-]+|(kubelet-client|former-member)-[\d-]+|#\d+/g,
];

/** The same for a change that is made again by a later attempt or operation, whose keys, times and ids are new. */
function keyOf({ host, call, args }: Change): string {
  const where = /^(etcd|kubernetes)\./.test(call) ? '' : host;
  const what = JSON.stringify(/\.(service|patch)$/.test(call) ? args : args[0], function (field, value) {
    // Only records and manifests are written again with another meaning.
    return field === 'content' && !/\.(json|yaml)$/.test(this.path) ? undefined : value;
  });
  return VOLATILE.reduce((text, pattern) => text.replace(pattern, ''), `${where} ${call} ${what}`);
}

/** True the first time that it is given each change. */
function novelty(): (change: Change) => boolean {
  const seen = new Set<string>();
  return (change) => seen.size < seen.add(keyOf(change)).size;
}

async function start({ from }: Journey) {
  if (!from) return setting();
  const found = await running(from);
  deploy(found.world, 'web', 2, 1);
  return found;
}

/** Runs the journey's command. Once a host is off the record, `apply` is what finishes its removal. */
function run(operator, { from, to, removes }: Journey, options = {}) {
  if (!removes) return operator.apply(to, options);
  return operator.remove(from, removes, options).catch((error) => {
    if (error instanceof Failure && error.problems[0]?.name === 'UnknownHost') return operator.apply(to, options);
    throw error;
  });
}

const references = new Map<Journey, { state: unknown; changes: number; drains: string[] }>();

async function uninterrupted(journey: Journey) {
  if (!references.has(journey)) {
    const { world, operator } = await start(journey);
    expectState(await run(operator, journey), 'done');
    const changes = operator.line.changes.filter(novelty()).length;
    references.set(journey, { state: stateOf(world), changes, drains: world.drains });
  }
  return references.get(journey);
}

async function expectSameEnd(world, journey: Journey): Promise<void> {
  const reference = await uninterrupted(journey);
  expect(stateOf(world)).toEqual(reference.state);
  expect(world.drains.toSorted()).toEqual(reference.drains.toSorted());
  await expectNoWork(office.operator(world), journey.to);
}

/** One operation, in which the reply to every change is lost once. A step that runs out of tries is retried. */
export async function loseEveryReply(journey: Journey): Promise<void> {
  const { changes } = await uninterrupted(journey);
  const { world, operator } = await start(journey);
  const isNew = novelty();
  let lost = 0;
  operator.line.after = (change) => isNew(change) && ++lost > 0;
  let progress = await run(operator, journey);
  for (let before = -1; progress.state === 'parked' && lost > before && lost < changes * 2;) {
    before = lost;
    progress = await operator.steer('retry');
  }
  expectState(progress, 'done');
  expect(lost).toBeGreaterThanOrEqual(changes * 0.9);
  await expectSameEnd(world, journey);
}

/** Each arms a line so that it kills the command at the next place where none has been killed before. */
const PLACES = {
  /** As an activity is about to make its first change, so the step before it is complete. */
  step() {
    const [isNew, begun] = [novelty(), new WeakSet()];
    return (operator) => {
      operator.line.before = (change) => {
        if (!begun.has(Context.current()) && isNew(change)) operator.kill();
        begun.add(Context.current());
      };
    };
  },
  /** Right after a single write, restart or call, in the middle of its step. */
  change() {
    const isNew = novelty();
    return (operator) => {
      operator.line.after = (change) => !operator.line.cut && isNew(change) && (operator.kill() ?? true);
    };
  },
};

/**
 * Kills the command at each place in turn, and starts it again each time: with the same home, so that the operation
 * resumes, or with --take-over and an empty home, so that only the hosts can say how far it got.
 */
export async function killEverywhere(journey: Journey, place: keyof typeof PLACES, then: 'resume' | 'take over') {
  const { changes } = await uninterrupted(journey);
  const { world, operator: first } = await start(journey);
  const arm = PLACES[place]();
  const operations = new Set<string>();
  let kills = 0;
  for (; ; kills++) {
    const operator = then === 'resume' ? first : office.operator(world);
    const { line } = operator;
    arm(operator);
    const progress = await run(operator, journey, { takeOver: then === 'take over' });
    expect(world.violations).toEqual([]);
    expect(kills, 'It makes no headway.').toBeLessThan(changes * 2);
    if (progress) operations.add(progress.id);
    if (line.cut) continue;
    // Killed as it let go of the cluster, a command leaves nothing to do.
    if (progress) expectState(progress, 'done');
    break;
  }
  expect(kills).toBeGreaterThan(5);
  if (then === 'take over') expect(operations.size).toBeGreaterThanOrEqual(kills);
  else if (!journey.removes) expect(operations.size).toBe(1);
  await expectSameEnd(world, journey);
  return kills;
}
