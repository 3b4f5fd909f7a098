// An operation is resumed by replaying its history, so each workflow must take the same steps again.
import { DefaultLogger, Runtime, Worker } from '@temporalio/worker';
import { describe, expect, test } from 'vitest';
import { workflowBundle } from '../../workers/operator/bundle.ts';
import * as workflows from '../../workflows/index.ts';
import { History, loadHistories } from './fixtures.ts';

Runtime.install({ logger: new DefaultLogger('ERROR'), telemetryOptions: { logging: { filter: 'off', forward: {} } } });
const { codePath } = await workflowBundle();
const fixtures = await loadHistories();
const replay = (history) => Worker.runReplayHistory({ workflowBundle: { codePath } }, history);

// A probe or a read ends within the command that starts it, so none is ever resumed.
const lasting = Object.keys(workflows).filter((name) => name !== 'probe' && name !== 'read');

test.each(lasting)('the workflow %s has a recorded history', (name) => {
  const recorded = fixtures.map(({ workflow }) => workflow);
  expect(recorded, 'Add it to test/replay/record.ts, then `npm run record-histories`.').toContain(name);
});

describe.each(fixtures)('the history $name', ({ history, bytes }) => {
  test('replays to its end', async () => {
    expect(history.events.at(-1).workflowExecutionCompletedEventAttributes).toBeTruthy();
    await expect(replay(history)).resolves.toBeUndefined();
  });

  test('holds no key, and nothing of the machine that recorded it', () => {
    const text = bytes.toString('latin1');
    expect(text).toContain('"actor":"operator@laptop"');
    expect(text.match(/PRIVATE KEY|AGE-SECRET-KEY|\/(tmp|home|root|Users)\/\S+|node_modules/g)).toBeNull();
  });
});

test('a history whose workflow took another step does not replay', async () => {
  const history = History.decode(fixtures[0].bytes);
  const scheduled = history.events.findLast((event) => event.activityTaskScheduledEventAttributes);
  scheduled.activityTaskScheduledEventAttributes.activityType.name = 'anotherStep';
  await expect(replay(history)).rejects.toThrow(/nondeterminism/i);
});
