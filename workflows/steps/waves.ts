// The steps of a fleet's rollout.
import { executeChild, sleep, uuid4, workflowInfo } from '@temporalio/workflow';
import { causeAmong } from '../../cluster/alerts.ts';
import { EVERYTHING } from '../../cluster/intent.ts';
import type { Problem } from '../../cluster/problem.ts';
import type { RequestInput, RequestResult } from '../../cluster/request.ts';
import { listOf, moment } from '../../cluster/words.ts';
import { type RolloutStatus, trialEndOf, type Turn, type Wave } from '../runtime/rollout-status.ts';
import { Cancelled } from '../runtime/status.ts';
import { healthProblems, raiseFor, unfinished } from '../runtime/unattended.ts';

/** A cluster that has just changed may need a moment. */
const HEALTH_TRIES = 4;
const HEALTH_CHECKS_AT_ONCE = 8;

const STALE_PLAN: Problem = {
  name: 'StalePlan',
  reason:
    "Its plan is no longer the one that was confirmed, as the cluster or the worker's file has changed. Nothing was done to it.",
  remedy: 'Run `slipway apply` on the fleet again, which shows the plans as they are now.',
};

const CANCELLED: Problem = { name: 'Cancelled', reason: 'Its turn was cancelled.', remedy: 'Retry or skip it.' };

const isSkipped = ({ progress }: Turn) => progress.state === 'skipped';

export const hasWork = ({ turns }: Wave) => turns.some((turn) => turn.plan !== undefined && !isSkipped(turn));

/** So many at a time, in order. It waits for all that have begun, even if one throws. */
async function inLanes(turns: Turn[], lanes: number, work: (turn: Turn) => Promise<void>): Promise<void> {
  const queue = [...turns];
  const running = Array.from({ length: Math.min(lanes, queue.length) }, async () => {
    for (let turn = queue.shift(); turn; turn = queue.shift()) await work(turn);
  });
  await Promise.allSettled(running);
  await Promise.all(running);
}

export async function awaitApproval(fleet: RolloutStatus, wave: Wave): Promise<void> {
  const names = wave.turns.filter(({ plan }) => plan).map(({ name }) => name);
  const reason = `The wave ${wave.name} is next (${listOf(names)}).`;
  const next = "Run `slipway approve` with the fleet's file, or `slipway cancel`.";
  await raiseFor({
    cluster: names[0] ?? '',
    fleet: fleet.input.fleet,
    event: 'waiting',
    title: 'its wave waits for approval',
    cause: reason,
    next,
  });
  const given = () => fleet.approver;
  fleet.approver = null;
  await fleet.waitFor({ for: 'approval', reason }, () => given() !== null || !hasWork(wave));
  wave.approver = given() ?? undefined;
  fleet.approver = undefined;
}

/** Returns after a `retry` or a `skip`. An operation that has failed has raised its own alert. */
async function park(fleet: RolloutStatus, turn: Turn, problems: Problem[], title?: string): Promise<void> {
  const brief = problems.slice(0, 3).map(({ name, reason, remedy, host }) => ({ name, reason, remedy, host }));
  if (title) {
    const next =
      `${brief[0]?.remedy ?? ''} \`slipway retry ${turn.name}\` or \`skip\` with the fleet's file goes on.`.trim();
    await raiseFor({
      cluster: turn.name,
      fleet: fleet.input.fleet,
      event: 'parked',
      title,
      host: brief[0]?.host,
      cause: causeAmong(problems),
      next,
    });
  }
  Object.assign(turn.progress, { state: 'parked', problems: brief, waiting: undefined });
  await fleet.until(() => turn.progress.state !== 'parked');
}

async function apply({ input }: RolloutStatus, wave: Wave, turn: Turn): Promise<RequestResult> {
  const { name: cluster, plan, hostKeys, displaces } = turn;
  const { runId } = workflowInfo();
  const rollout = { fleet: input.fleet, id: input.id, run: runId, approver: wave.approver?.actor?.name };
  const request: RequestInput = {
    ...{ format: 1, workflow: 'request', cluster, plan, hostKeys, ifBusy: 'report', authority: { parent: runId } },
    intent: { command: 'apply', options: EVERYTHING },
    terms: { ...input.terms, displaces, rollout },
  };
  const workflowId = `slipway-request/${cluster}/${uuid4()}`;
  try {
    return await executeChild<(input: RequestInput) => Promise<RequestResult>>('request', {
      workflowId,
      args: [request],
    });
  } catch (error) {
    return unfinished(error);
  } finally {
    Object.assign(turn, { run: undefined, reports: 0 });
  }
}

/** Undefined if it has gone well. */
function problemsOf(result: RequestResult): Problem[] | undefined {
  if (result.state === 'started' || result.state === 'empty') return undefined;
  if (result.state !== 'ended') return result.state === 'stale' ? [STALE_PLAN] : result.problems;
  const { state, problems, id } = result.operation;
  if (state === 'done') return undefined;
  const remedy = 'Skip the cluster, or run `slipway apply` on the fleet again to plan the rest.';
  return [...problems, { name: 'Operation', reason: `Operation ${id} has ended as ${state}.`, remedy }];
}

async function change(fleet: RolloutStatus, wave: Wave, turn: Turn): Promise<void> {
  const { progress } = turn;
  while (!isSkipped(turn)) {
    if (turn.paused) Object.assign(progress, { state: 'waiting', waiting: { for: 'resume', reason: 'It is paused.' } });
    await fleet.until(() => !turn.paused || turn.cancelled !== undefined);
    if (isSkipped(turn)) return;
    Object.assign(progress, { state: 'running', waiting: undefined });
    const result = turn.cancelled ? undefined : await apply(fleet, wave, turn);
    const problems = result ? problemsOf(result) : [CANCELLED];
    const { cancelled } = turn;
    turn.cancelled = undefined;
    Object.assign(progress, { state: problems ? 'skipped' : 'done', problems: [], waiting: undefined });
    if (!problems || cancelled?.command === 'skip') return;
    Object.assign(progress, { state: fleet.cancelled ? 'parked' : 'running', problems: problems.slice(-1) });
    if (fleet.cancelled) throw new Cancelled();
    await park(
      fleet,
      turn,
      problems,
      result && result.state !== 'ended' ? 'its turn in the rollout could not start' : undefined,
    );
  }
}

async function commitTrials(
  fleet: RolloutStatus,
  wave: Wave,
  turns: Turn[],
  rests: (turn: Turn) => Promise<void>,
): Promise<void> {
  await Promise.all(turns.map(rests));
  const ends = turns.map(trialEndOf);
  const until = Math.max(0, ...ends.map((end) => end ?? 0));
  const reason = `The wave ${wave.name} is on trial until ${moment(until)}.`;
  await fleet.waitFor({ for: 'window', reason, until }, () =>
    turns.some((turn, index) => trialEndOf(turn) !== ends[index] || ends[index] === undefined),
  );
  // One that was rolled back, or has failed, holds the others until a person has dealt with it.
  await Promise.all(turns.map(rests));
  if (Date.now() < until) return;
  await inLanes(turns, wave.parallel, async (turn) => {
    await fleet.until(() => !fleet.paused);
    if ((trialEndOf(turn) ?? Infinity) <= until) fleet.commit(turn);
    await rests(turn);
  });
}

export async function changeClusters(fleet: RolloutStatus, wave: Wave): Promise<void> {
  await fleet.until(() => !fleet.paused);
  wave.changed = hasWork(wave);
  if (wave.changed) wave.progress.state = 'running';
  const due = wave.turns.filter(({ plan }) => plan);
  const changes: Promise<void>[] = [];
  const open = new Set<Turn>();
  const rests = (turn: Turn) => fleet.until(() => !open.has(turn) || trialEndOf(turn) !== undefined);
  try {
    // A cluster on trial frees its lane, so the whole wave is on trial before the first of it commits.
    await inLanes(due, wave.parallel, (turn) => {
      open.add(turn);
      const changed = change(fleet, wave, turn).finally(() => open.delete(turn));
      changed.catch(() => undefined);
      changes.push(changed);
      return rests(turn);
    });
    while (open.size > 0) await commitTrials(fleet, wave, [...open], rests);
  } finally {
    await Promise.allSettled(changes);
  }
  await Promise.all(changes);
  if (wave.changed || wave.owesSoak) wave.progress.state = 'soaking';
}

async function troublesOf({ input }: RolloutStatus, { name: cluster, hostKeys }: Turn): Promise<Problem[]> {
  for (let tries = 1; ; tries++) {
    const problems = await healthProblems({ cluster, hostKeys }).catch((error: unknown) => unfinished(error).problems);
    if (problems.length === 0 || tries === HEALTH_TRIES) return problems;
    await sleep((input.terms.backoffMs ?? 500) * 20);
  }
}

/** A cluster that had nothing to change counts too: it runs what the later waves are about to get. */
export async function assertHealthy(fleet: RolloutStatus, wave: Wave | undefined): Promise<void> {
  const unwell = new Map<Turn, Problem[]>();
  await inLanes(wave?.turns.filter((turn) => !isSkipped(turn)) ?? [], HEALTH_CHECKS_AT_ONCE, async (turn) => {
    const problems = await troublesOf(fleet, turn);
    if (problems.length > 0) unwell.set(turn, problems);
  });
  await inLanes([...unwell.keys()], unwell.size, async (turn) => {
    const { state } = turn.progress;
    for (let problems = unwell.get(turn) ?? []; problems.length > 0; problems = await troublesOf(fleet, turn)) {
      await park(fleet, turn, problems, 'it is unhealthy, which stops the rollout');
      if (isSkipped(turn)) return;
    }
    turn.progress.state = state;
  });
  await fleet.until(() => true);
}

/** False if there was nothing to wait for. */
export async function soak(fleet: RolloutStatus, wave: Wave): Promise<boolean> {
  if (wave.soakSeconds === 0 || (!wave.changed && !wave.owesSoak)) return false;
  const until = (wave.changed ? undefined : wave.owesSoak?.until) ?? Date.now() + wave.soakSeconds * 1000;
  wave.progress.soakUntil = until;
  await fleet.waitFor(
    { for: 'window', reason: `The wave ${wave.name} soaks until ${moment(until)}.`, until },
    () => false,
  );
  return true;
}
