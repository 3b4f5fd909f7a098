// Whatever a command has thrown, as problems that say what to do.
import type { Env } from '../cluster/env.ts';
import { Failure, type Problem, unforeseen } from '../cluster/problem.ts';
import { InvalidFile, problemOf } from '../config/diagnostic.ts';
import { homeOf } from '../workers/home/home.ts';

const UNWRITABLE: Record<string, string> = {
  ENOSPC: 'its disk is full',
  EDQUOT: 'the disk quota is used up',
  EROFS: 'its disk is read-only',
};

export function problemsOf(error: unknown, env: Env = process.env): Problem[] {
  if (error instanceof Failure) return error.problems;
  if (error instanceof InvalidFile) return error.diagnostics.map(problemOf);
  const { code = '', path }: Partial<NodeJS.ErrnoException> = error instanceof Error ? error : {};
  const cause = UNWRITABLE[code];
  if (cause === undefined) return [unforeseen('Unexpected', error)];
  // A failed write names no file. Those that flags name have messages of their own, so it is one of the home's.
  const reason = `Cannot write ${path ?? `in ${homeOf(env)}`}: ${cause}.`;
  return [{ name: 'Home', reason, remedy: 'Make room there, and run the command again.' }];
}
