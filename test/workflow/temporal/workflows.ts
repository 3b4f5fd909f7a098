// The least that speaks the operation protocol: one step on one host, which parks when its activity fails.
import * as workflow from '@temporalio/workflow';
import { PROGRESS, STEER } from '../../../cluster/operation.ts';

export async function apply(input) {
  const { format, id, actor } = input;
  const step = { host: '192.0.2.1', phase: 'work', state: 'running', startedAt: Date.now(), attempts: 0 };
  const steps = [Object.assign(step, { problems: [], changed: [] })];
  const progress = { format, id, actor, kind: 'apply', state: 'running', startedAt: Date.now(), steps };
  Object.assign(progress, { problems: [], warnings: [], left: [input.note] });
  const enter = (state) => {
    progress.state = state;
    workflow.upsertMemo({ [PROGRESS]: progress });
  };

  let command;
  workflow.setHandler(workflow.defineQuery(PROGRESS), () => progress);
  workflow.setHandler(workflow.defineSignal(STEER), (received) => void (command = received.command));
  enter('running');
  if (input.fail) throw workflow.ApplicationFailure.nonRetryable(input.note);
  if (input.bug) throw new TypeError(input.note);
  if (input.window) {
    progress.waiting = { for: 'window', reason: 'closed', until: Date.now() + 3_600_000 };
    enter('waiting');
    await workflow.condition(() => command === 'pause');
    delete progress.waiting;
    enter('running');
  }

  for (;;) {
    const retry = { initialInterval: '100ms' };
    const { work } = workflow.proxyActivities({
      activityId: `0.${++step.attempts}`,
      startToCloseTimeout: '5m',
      heartbeatTimeout: input.heartbeatTimeout ?? '5m',
      retry,
    });
    try {
      step.changed = [await work(input.note)];
      step.state = 'done';
      enter('done');
      return progress;
    } catch (error) {
      step.problems = [{ name: 'Work', reason: error.cause.message, remedy: 'Retry.' }];
    }
    command = undefined;
    step.state = 'parked';
    enter('parked');
    await workflow.condition(() => command === 'retry' || command === 'cancel');
    if (command === 'cancel') return { ...progress, state: 'cancelled' };
    step.state = 'running';
    enter('running');
  }
}
