// Tells the webhooks, and the fleet's rollout, when an operation comes to rest or fails.
import { CancellationScope, condition, getExternalWorkflowHandle, workflowInfo } from '@temporalio/workflow';
import { type Alert, causeAmong } from '../../cluster/alerts.ts';
import { type OperationStanding, rolloutIdOf, STANDING } from '../../cluster/fleet.ts';
import { OPERATIONS, type OperationState, type Progress } from '../../cluster/operation.ts';
import { listOf } from '../../cluster/words.ts';
import { raise } from './alerts.ts';
import type { Operation } from './operation.ts';

/** A command exits when the operation rests, so that long it counts as running for the alert's sake. No work waits. */
const ALERT_PATIENCE = '10s';

const parkedIn = ({ steps }: Progress) => steps.filter(({ state }) => state === 'parked');

function newsOf(
  progress: Progress,
  state: OperationState,
): Pick<Alert, 'event' | 'title' | 'cause' | 'next' | 'host'> | undefined {
  const { kind, waiting, problems } = progress;
  const command = OPERATIONS[kind];
  const parked = parkedIn(progress);
  if (state === 'parked') {
    const host = listOf([...new Set(parked.flatMap(({ name, host }) => name ?? host ?? []))]) || undefined;
    const causes = parked.flatMap((step) => step.problems);
    const next = `${causes[0]?.remedy ?? ''} Then run \`slipway retry\`.`.trim();
    return {
      event: 'parked',
      title: `${command} is parked in ${parked[0]?.phase ?? ''}`,
      host,
      cause: causeAmong(causes),
      next,
    };
  }
  if (state === 'waiting' && waiting?.for === 'approval' && waiting.until === undefined)
    return {
      event: 'waiting',
      title: `${command} waits for approval`,
      cause: waiting.reason,
      next: 'Run `slipway approve`, or `slipway cancel`.',
    };
  if (state !== 'failed' && state !== 'refused') return undefined;
  const next = `${problems[0]?.remedy ?? ''} \`slipway status\` shows how the cluster stands.`.trim();
  return {
    event: 'failed',
    title: `${command} has failed`,
    host: problems[0]?.host,
    cause: causeAmong(problems),
    next,
  };
}

export class Announcer {
  readonly #op: Operation;
  #told = '';
  #reports = 0;
  /** By event: how many of its kind had happened at the last alert. */
  readonly #alerted = new Map<string, number>();
  #telling = false;
  #ending = false;
  #loop?: Promise<void>;

  constructor(op: Operation) {
    this.#op = op;
    if (!op.input.rollout && !op.input.cluster.notify?.length) return;
    op.status.announcing = () => this.#telling || this.#standing() !== this.#told;
    this.#loop = CancellationScope.nonCancellable(async () => {
      for (;;) {
        await condition(() => this.#ending || this.#standing() !== this.#told);
        if (this.#ending) return;
        [this.#told, this.#telling] = [this.#standing(), true];
        const state = op.status.standing();
        await Promise.all([this.#report(state), this.#alert(state)]);
        this.#telling = false;
      }
    });
  }

  async end(state: OperationState): Promise<void> {
    this.#ending = true;
    await this.#loop;
    await CancellationScope.nonCancellable(() => this.#alert(state));
  }

  #standing(): string {
    const { status } = this.#op;
    return status.standing() === 'running' ? 'running' : `${status.standing()} ${status.turns}`;
  }

  /** The rollout may have been cancelled or replaced, and the operation goes on without it. */
  async #report(state: OperationState): Promise<void> {
    const { input, status } = this.#op;
    if (!input.rollout) return;
    const problems = parkedIn(status.progress)
      .flatMap(({ host, problems }) => problems.map(({ name, reason, remedy }) => ({ name, reason, remedy, host })))
      .slice(0, 3);
    const { fleet, run } = input.rollout;
    const whose = { cluster: input.cluster.name, run, ownRun: workflowInfo().runId, number: ++this.#reports };
    const standing: OperationStanding = { ...whose, id: input.id, state, waiting: status.waiting(), problems };
    await getExternalWorkflowHandle(rolloutIdOf(fleet), run)
      .signal(STANDING, standing)
      .catch(() => undefined);
  }

  async #alert(state: OperationState): Promise<void> {
    const { input, status } = this.#op;
    const news = newsOf({ ...status.progress, waiting: status.waiting() }, state);
    const happened = status.events.filter(({ type }) => type === news?.event).length;
    if (!news || this.#alerted.get(news.event) === happened) return;
    this.#alerted.set(news.event, happened);
    const about = { cluster: input.cluster.name, fleet: input.rollout?.fleet, operation: input.id };
    const { arrival } = await raise(input.cluster.notify, { ...about, ...news });
    let arrived: boolean | undefined;
    void arrival.then((outcome) => (arrived = outcome));
    await condition(() => arrived !== undefined || (!this.#ending && this.#standing() !== this.#told), ALERT_PATIENCE);
    if (arrived || (!this.#ending && this.#standing() !== this.#told)) return;
    const reason = 'A webhook has not taken the alert. It is tried again for as long as something runs the operation.';
    status.progress.warnings.push({
      name: 'Webhook',
      reason,
      remedy: 'Check the URLs of `notify`, and that their secrets are set here.',
    });
  }
}
