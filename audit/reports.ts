// From the trail's entries to one record for each operation.
import { z } from 'zod';
import { ISSUED_KINDS, type OperationEvent, type OperationRecord, type StepRecord } from '../cluster/audit.ts';
import { isOpen, OPERATION_KINDS } from '../cluster/operation.ts';
import type { Plan } from '../cluster/plan.ts';
import type { Entry } from './chain.ts';
import type { Report } from './write.ts';

const text = z.string();
const texts = z.array(text);
const at = z.number().min(0).max(8e15);
const index = z.int().min(0);
const problems = z.array(
  z.object({ name: text, reason: text, remedy: text, host: text.optional(), evidence: texts.optional() }),
);
const source = z.object({ path: text, commit: text.optional(), dirty: z.boolean().optional() });
const actor = z.object({
  name: text,
  source: z.enum(['local-user', 'ci', 'temporal-certificate', 'console']),
  claimed: z.boolean(),
  detail: text.optional(),
});
const changes = z.array(z.object({ what: text, reason: text, diff: text.optional() }));
const planOutline = z.object({ upgrades: texts, changes, hosts: z.array(z.object({ address: text, changes })) });

const reportSchema: z.ZodType<Report> = z.object({
  asked: z
    .object({
      kind: z.enum([...OPERATION_KINDS, ...ISSUED_KINDS]),
      actor,
      confirmation: z.enum(['prompt', 'flag', 'saved-plan', 'program']).optional(),
      reason: text.optional(),
      source: source.extend({ layers: z.array(source).optional() }).optional(),
      release: text,
      summary: texts,
      plan: z.custom<Plan>((value) => planOutline.safeParse(value).success).optional(),
      details: z.record(text, text),
      versionBefore: text.optional(),
      startedAt: at,
    })
    .optional(),
  run: text.optional(),
  state: z.enum(['running', 'parked', 'waiting', 'done', 'incomplete', 'refused', 'held', 'failed', 'cancelled']),
  version: text.optional(),
  steps: z
    .array(
      z.object({
        index,
        host: text.optional(),
        name: text.optional(),
        phase: text,
        state: z.enum(['running', 'parked', 'done', 'skipped', 'stopped']),
        startedAt: at,
        endedAt: at.optional(),
        attempts: z.int(),
        changed: texts,
      }),
    )
    .optional(),
  happenings: z
    .array(
      z.discriminatedUnion('type', [
        z.object({ type: z.literal('failed'), index, at, step: index, attempt: z.int(), problems }),
        z.object({ type: z.literal('parked'), index, at, step: index }),
        z.object({
          type: z.literal('waiting'),
          index,
          at,
          for: z.enum(['approval', 'window', 'resume']),
          reason: text,
        }),
        z.object({
          type: z.literal('steered'),
          index,
          at,
          command: z.enum(['retry', 'skip', 'pause', 'resume', 'approve', 'cancel']),
          hosts: texts,
          actor: actor.optional(),
          reason: text.optional(),
        }),
      ]),
    )
    .optional(),
  ending: z.object({ problems, warnings: problems, left: texts }).optional(),
});

type Dated = Report & { at: number };

function inOrder<T extends { index: number }>(items: T[]): T[] {
  return [...new Map(items.map((item) => [item.index, item])).values()].sort((a, b) => a.index - b.index);
}

function recordOf(id: string, reports: Dated[]): OperationRecord | undefined {
  const asked = reports.find((report) => report.asked)?.asked;
  const last = reports.find(({ state }) => !isOpen(state)) ?? reports.at(-1);
  if (!asked || !last) return undefined;
  const { versionBefore: before, ...request } = asked;
  const steps = new Map<number, StepRecord>(
    inOrder(reports.flatMap((report) => report.steps ?? [])).map(({ index, ...step }) => [
      index,
      { ...step, failures: [], parkedAt: [] },
    ]),
  );
  const record: OperationRecord = {
    id,
    ...request,
    versions: { before, after: last.version },
    updatedAt: last.at,
    endedAt: isOpen(last.state) ? undefined : last.at,
    outcome: last.state === 'running' ? 'unfinished' : last.state,
    steps: [...steps.values()],
    commands: [],
    waits: [],
    ...(last.ending ?? { problems: [], warnings: [], left: [] }),
  };
  const file = (happening: OperationEvent) => {
    const { at } = happening;
    if (happening.type === 'failed') {
      steps.get(happening.step)?.failures.push({ at, attempt: happening.attempt, problems: happening.problems });
    } else if (happening.type === 'parked') steps.get(happening.step)?.parkedAt.push(at);
    else if (happening.type === 'waiting') record.waits.push({ at, for: happening.for, reason: happening.reason });
    else {
      const { command, hosts, actor, reason } = happening;
      record.commands.push({ at, command, hosts, actor, reason });
    }
  };
  inOrder(reports.flatMap((report) => report.happenings ?? [])).forEach(file);
  return record;
}

function neverClaimed({ outcome, steps }: OperationRecord): boolean {
  return (
    outcome === 'held' ||
    (outcome === 'refused' && !steps.some(({ phase, state }) => phase === 'claim' && state === 'done'))
  );
}

/** `entries` are in the trail's order; the records come newest first. `unread` has the ids that gave none. */
export function recordsOf(entries: Entry[]): { records: OperationRecord[]; unread: string[] } {
  const byId = new Map<string, Dated[]>();
  for (const { format, id, at, report } of entries) {
    const parsed = format === 1 ? reportSchema.safeParse(report).data : undefined;
    byId.set(id, [...(byId.get(id) ?? []), ...(parsed ? [{ ...parsed, at }] : [])]);
  }
  const records: OperationRecord[] = [];
  const unread: string[] = [];
  // A superseded workflow is terminated and writes no end. Only one operation holds a cluster, so the next one tells.
  let successor: string | undefined;
  for (const [id, reports] of [...byId].reverse()) {
    // A request that was started again from its copy in Temporal's history must not rewrite what happened.
    const record = recordOf(
      id,
      reports.filter(({ run }) => run === reports[0]?.run),
    );
    if (!record) unread.push(id);
    else {
      const replaced = record.endedAt === undefined && successor !== undefined;
      records.push(replaced ? { ...record, outcome: 'superseded', supersededBy: successor } : record);
      if (OPERATION_KINDS.some((kind) => kind === record.kind) && !neverClaimed(record)) successor = id;
    }
  }
  return { records, unread };
}
