// One call as the engine makes it, for the activities' contract.
import { isCancellation } from '@temporalio/workflow';
import { call } from '../../workflows/runtime/call.ts';

export function attempt(first, name, args) {
  return call('0.1', name, first, args, true).catch((error) =>
    isCancellation(error) ? { kind: 'cancelled' } : { kind: error.kind, problems: error.problems },
  );
}
