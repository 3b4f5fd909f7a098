import { Failure, type Verdict } from '../../cluster/problem.ts';
import { wait } from '../runtime/attempt.ts';

/** For a host to go down and come back. Firmware alone can take minutes. */
export const AWAY_SECONDS = 15 * 60;

/** A host on its way down or up fails in every manner, and may even refuse the login. Only being fenced out is final. */
export function awayVerdict(error: unknown): Verdict {
  if (!(error instanceof Failure) || error.problems.some(({ name }) => /^(Fenced|Record|Closed)$/.test(name)))
    throw error;
  const remedy = "Look at the host's console. Once it is up, retry: it is not rebooted again.";
  return wait('HostAway', `The host does not answer: ${error.message}`, remedy);
}
