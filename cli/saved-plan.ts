// A plan in a file. It is never run: it gives the options to plan with again, and the digest to compare.
import { readFile, stat } from 'node:fs/promises';
import { resolve } from 'node:path';
import { z } from 'zod';
import { canonical, jsonOf } from '../cluster/json.ts';
import { some } from '../cluster/lists.ts';
import type { Plan } from '../cluster/plan.ts';
import { Failure, messageOf, refusal } from '../cluster/problem.ts';
import { hostTitle } from './views/text.ts';

const LIMIT_MIB = 64;

const names = z.array(z.string());
const changes = z.array(z.object({ what: z.string(), reason: z.string(), diff: z.string().optional() }));
const schema = z.object({
  format: z.literal(1),
  cluster: z.string(),
  digest: z.string(),
  options: z.object({
    limit: names,
    phases: names,
    skipPhases: names,
    ignorePreflightErrors: names,
    caFrom: z.string().optional(),
  }),
  from: z.string(),
  upgrades: names,
  hosts: z.array(z.object({ address: z.string(), name: z.string().optional(), action: z.string(), changes })),
  changes,
});
export type SavedPlan = z.infer<typeof schema>;

export function isPlan(text: string): boolean {
  return schema.safeParse(jsonOf(text)).success;
}

export async function readPlan(file: string): Promise<SavedPlan> {
  const path = resolve(file);
  const bad = (why: string) => refusal('SavedPlan', `${path} ${why}.`, 'Save one with `slipway plan --out FILE`.');
  let text;
  try {
    const found = await stat(path);
    if (!found.isFile() || found.size > LIMIT_MIB * 2 ** 20)
      throw new Error(`a plan is a file of at most ${LIMIT_MIB} MiB`);
    text = new TextDecoder().decode(await readFile(path));
  } catch (error) {
    throw bad(`cannot be read: ${messageOf(error)}`);
  }
  const json = jsonOf(text);
  if (json === undefined) throw bad('is not a saved plan: it is not JSON in UTF-8');
  if (z.object({ format: z.number().gt(1) }).safeParse(json).success) throw bad('was saved by a newer Slipway');
  const { data, error } = schema.safeParse(json);
  if (data) return data;
  throw bad(
    `is not a saved plan: it has no valid ${some(
      error.issues.map(({ path }) => path.join('.') || 'content'),
      3,
    )}`,
  );
}

export function assertFresh(saved: SavedPlan, plan: Plan): void {
  const now = schema.parse(plan);
  const evidence = differences(schema.parse(saved), now);
  // Comparing the content too catches a file that was edited to show something other than what its digest stands for.
  if (saved.digest === now.digest && evidence.length === 0) return;
  throw new Failure('refused', {
    name: 'StalePlan',
    reason: 'The saved plan is stale, so nothing was changed.',
    evidence:
      evidence.length > 0
        ? evidence
        : ["The same changes are listed, but the cluster file or the cluster's record has changed."],
    remedy: 'Save a new one with `slipway plan --out FILE`, and review it.',
  });
}

function differences(saved: SavedPlan, now: SavedPlan): string[] {
  const [was, is] = [saved, now].map(({ from, upgrades }) => [from, ...upgrades].join(' -> '));
  const before = new Map(saved.hosts.map((host) => [host.address, host]));
  const listed = new Set(now.hosts.map(({ address }) => address));
  return [
    ...(was === is ? [] : [`Kubernetes: was ${was}, is now ${is}`]),
    ...saved.hosts
      .filter(({ address }) => !listed.has(address))
      .map((host) => `${hostTitle(host)}: no longer in the file`),
    ...now.hosts.flatMap((host) => {
      const [old, title] = [before.get(host.address), hostTitle(host)];
      if (!old) return `${title}: new in the file`;
      if (old.action !== host.action) return `${title}: the action was ${old.action}, is now ${host.action}`;
      return changesApart(title, old.changes, host.changes);
    }),
    ...changesApart('The cluster as a whole', saved.changes, now.changes),
  ];
}

function changesApart(title: string, saved: SavedPlan['changes'], now: SavedPlan['changes']): string[] {
  const about = (all: SavedPlan['changes'], what: string) => all.filter((change) => change.what === what);
  return [...new Set([...saved, ...now].map(({ what }) => what))].flatMap((what) => {
    const [was, is] = [about(saved, what), about(now, what)];
    if (canonical(was) === canonical(is)) return [];
    const how =
      was.length === 0
        ? 'would now change too'
        : is.length === 0
          ? 'would no longer change'
          : 'would change in another way';
    return `${title}: ${what} ${how}`;
  });
}
