import { getEventListeners } from 'node:events';
import { expect, test } from 'vitest';
import { problemsOf } from '../../client/problems.ts';
import { whenClosed } from '../../workers/server/workflow-run.ts';

test('a full disk names the home, and anything unforeseen keeps its stack', () => {
  const full = Object.assign(new Error('ENOSPC: write'), { code: 'ENOSPC' });
  expect(problemsOf(full, { SLIPWAY_HOME: '/srv/home' })).toMatchObject([
    { reason: 'Cannot write in /srv/home: its disk is full.' },
  ]);
  expect(problemsOf(new TypeError('x'))[0].evidence[0]).toContain('problems.test.ts');
});

test("a long wait for a run's end leaves no listeners behind", async () => {
  let polls = 0;
  const workflows = {
    workflowService: { getWorkflowExecutionHistory: async () => ({ history: { events: ++polls < 50 ? [] : [{}] } }) },
    // As the SDK does.
    withAbortSignal: (signal, call) => (signal.addEventListener('abort', () => undefined), call()),
  };
  const { signal } = new AbortController();
  const closed = whenClosed({ workflows, server: {} }, {}, signal);
  await expect.poll(() => closed.aborted).toBe(true);
  expect([polls, getEventListeners(signal, 'abort').length]).toEqual([50, 0]);
});
