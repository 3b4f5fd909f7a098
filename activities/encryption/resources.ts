import type { Site } from '../../cluster/site.ts';
import type { Attempt } from '../attempt.ts';
import type { Resource } from '../converge.ts';

export function encryptionCheck(_at: Attempt, _site: Site): Pick<Resource, 'check'> {
  return { check: () => Promise.resolve([]) };
}
