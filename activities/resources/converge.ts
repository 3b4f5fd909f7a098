import { createHash } from 'node:crypto';
import { createTwoFilesPatch, FILE_HEADERS_ONLY } from 'diff';
import type { JsonObject } from '../../cluster/json.ts';
import { withoutCredentials } from '../../cluster/log-text.ts';
import type { Change } from '../../cluster/plan.ts';
import { Failure } from '../../cluster/problem.ts';
import { redactDocument } from '../../cluster/redact.ts';
import type { Attempt } from '../runtime/attempt.ts';

export type Difference = Omit<Change, 'phase'>;

/** Something on a host or in the API that can be compared with what is wanted, and made so. */
export interface Resource {
  /** Only reads. `pending` names the paths that resources ahead of this one are about to change. */
  check(pending: ReadonlySet<string>): Promise<Difference[]>;
  apply(differences: Difference[]): Promise<void>;
}

/** Checks, applies what differs and checks again, one resource after another. */
export async function converge(at: Attempt, ...resources: Resource[]): Promise<void> {
  for (const resource of resources) {
    const differences = await resource.check(new Set());
    if (differences.length === 0) continue;
    at.signal.throwIfAborted();
    const before = at.changesBegun;
    // The next attempt may find nothing left to do, and the host has changed all the same.
    await resource.apply(differences).catch((error: unknown) => {
      if (at.changesBegun > before) for (const { what } of differences) at.did(what);
      throw error;
    });
    const [left] = await resource.check(new Set());
    if (left) {
      throw new Failure('transient', {
        name: 'Converge',
        reason: `${left.what} still differs after it was changed: ${left.reason}.`,
        remedy: 'Something else may be changing it, such as configuration management. Stop that, then retry.',
        evidence: left.diff?.split('\n'),
      });
    }
    for (const { what } of differences) at.did(what);
  }
}

const DIFF_LINES = 200;

/** Both sides must come from `cluster/redact.ts`. */
export function diffOf(found: string, wanted: string): string {
  const patch = createTwoFilesPatch(
    'found',
    'wanted',
    withoutCredentials(found),
    withoutCredentials(wanted),
    undefined,
    undefined,
    {
      context: 2,
      headerOptions: FILE_HEADERS_ONLY,
    },
  );
  const lines = patch.trimEnd().split('\n');
  if (lines.length <= 2) return '(only its layout, or what is hidden, differs)';
  const cut = lines.length > DIFF_LINES ? [`(${lines.length - DIFF_LINES} more lines)`] : [];
  return [...lines.slice(0, DIFF_LINES), ...cut].join('\n');
}

export function diffOfDocuments(found: JsonObject, wanted: JsonObject): string {
  return diffOf(redactDocument(found), redactDocument(wanted, found));
}

export function sha256(text: string | Buffer): string {
  return createHash('sha256').update(text).digest('hex');
}
