// The parts of a request: who has agreed to which plan, and the start of its operation.
import { WorkflowExecutionAlreadyStartedError } from '@temporalio/common';
import {
  ApplicationFailure,
  ChildWorkflowFailure,
  condition,
  defineQuery,
  defineSignal,
  setHandler,
  sleep,
  startChild,
  upsertSearchAttributes,
  workflowInfo,
} from '@temporalio/workflow';
import { causeAmong } from '../../cluster/alerts.ts';
import { heldBy } from '../../cluster/gates/ownership.ts';
import { windowAt } from '../../cluster/gates/window.ts';
import type { StartTerms } from '../../cluster/inputs.ts';
import {
  FAILED,
  firstProgress,
  INTENT,
  PROGRESS,
  type Progress,
  searchAttributesOf,
  STEER,
  workflowIdOf,
  workflowTaskTimeoutMs,
} from '../../cluster/operation.ts';
import type { Problem } from '../../cluster/problem.ts';
import {
  type Authority,
  AWAITING,
  type Planned,
  type RequestInput,
  type RequestResult,
  type RequestSignal,
} from '../../cluster/request.ts';
import { raiseFor } from '../runtime/unattended.ts';

export const STALE: Problem = {
  name: 'StalePlan',
  reason: "The worker's plan is not the one that was confirmed, so nothing was changed.",
  remedy: 'Run the command again. If this repeats, check that the worker reaches the same hosts.',
};

export class Consent {
  /** With the approver as the actor, once there is one. */
  terms: StartTerms;
  cancelled = false;
  readonly #authority: Authority;
  #agreed?: string;
  #awaiting?: Planned;

  constructor({ authority, terms }: RequestInput) {
    [this.#authority, this.terms] = [authority, terms];
    if ('confirmed' in authority) this.#agreed = authority.confirmed;
    setHandler(defineQuery(AWAITING), () => {
      const { digest, warnings, input } = this.#awaiting ?? {};
      return input && { digest, warnings, summary: input.audit.summary, plan: input.audit.plan };
    });
    setHandler(defineSignal<[RequestSignal | undefined]>(STEER), (signal) => {
      if (signal?.run !== workflowInfo().runId) return;
      if (signal.command === 'cancel') this.cancelled = true;
      else if (signal.digest === this.#awaiting?.digest) {
        this.#agreed = signal.digest;
        this.terms = { ...terms, actor: signal.actor ?? terms.actor, reason: signal.reason ?? terms.reason };
      }
    });
  }

  covers({ digest }: Planned): boolean {
    return 'parent' in this.#authority || 'schedule' in this.#authority || digest === this.#agreed;
  }

  async awaitApproval(planned: Planned): Promise<void> {
    this.#awaiting = planned;
    await condition(() => this.cancelled || this.covers(planned));
    this.#awaiting = undefined;
  }
}

/** A search attribute that the server lacks would stop this workflow. One that it started with exists. */
function attributesFor(cluster: string, kind: string) {
  const { typedSearchAttributes: own } = workflowInfo();
  return searchAttributesOf(cluster, kind).filter(({ key }) => own.get(key) !== undefined);
}

/** The operation outlives the request. */
export async function runOperation(
  { cluster, authority }: RequestInput,
  { input, intent }: Planned,
): Promise<RequestResult> {
  const typedSearchAttributes = attributesFor(cluster, input.kind);
  try {
    const child = await startChild<(input: object) => Promise<Progress>>(input.kind, {
      workflowId: workflowIdOf(cluster),
      workflowTaskTimeout: workflowTaskTimeoutMs(input.cluster.hosts.length),
      args: [input],
      memo: { [PROGRESS]: firstProgress(input), [INTENT]: intent },
      typedSearchAttributes,
      parentClosePolicy: 'ABANDON',
      cancellationType: 'ABANDON',
    });
    // From here on the operation alone stands for it in a search.
    if (typedSearchAttributes.length > 0)
      upsertSearchAttributes(typedSearchAttributes.map(({ key }) => ({ key, value: null })));
    if ('confirmed' in authority) return { state: 'started', runId: child.firstExecutionRunId };
    return { state: 'ended', operation: await child.result() };
  } catch (error) {
    if (error instanceof WorkflowExecutionAlreadyStartedError)
      return { state: 'busy', problems: heldBy(undefined).problems };
    if (!(error instanceof ChildWorkflowFailure)) throw error;
    const { cause } = error;
    // The seal proves that the operation wrote it.
    if (cause instanceof ApplicationFailure && cause.type === FAILED.type)
      return { state: 'ended', operation: cause.details?.[0] as Progress };
    const reason = `Operation ${input.id} was cut off, or another took its place.`;
    return { state: 'failed', problems: [{ name: 'Workflow', reason, remedy: '`slipway status` shows the latest.' }] };
  }
}

/** Scheduled work waits here, and not as an open operation, where it would be in everybody's way. */
export async function awaitedWindow({ authority }: RequestInput, { input }: Planned): Promise<boolean> {
  const window = windowAt('schedule' in authority ? input.cluster.rollout.windows : [], Date.now());
  if (!window.open) await sleep(window.opensAt - Date.now());
  return !window.open;
}

/** An operation that has started raises its own alerts. */
export async function alertIfNotStarted(
  { authority, cluster, intent }: RequestInput,
  result: RequestResult,
): Promise<void> {
  if (!('schedule' in authority) || (result.state !== 'refused' && result.state !== 'failed')) return;
  const { problems } = result;
  const next = `${problems[0]?.remedy ?? ''} \`slipway status\` shows how the cluster stands.`.trim();
  const title = `the scheduled ${intent.command} could not start`;
  await raiseFor({ cluster, event: 'failed', title, host: problems[0]?.host, cause: causeAmong(problems), next });
}
