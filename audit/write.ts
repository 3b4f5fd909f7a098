// What is written to the audit trail, and how one entry reaches every copy. Workflows and the client share this.
//
// An entry names, by hash, the latest entries that its writer found. Two writers at once, or two that reach different
// hosts, make two branches, and the next entry names both. So copies merge as sets, and a write needs neither the
// cluster's claim nor a majority.
import type { AuditRequest, OperationEvent, OperationRecord } from '../cluster/audit.ts';
import { canonical } from '../cluster/json.ts';
import type { OperationState, Step } from '../cluster/operation.ts';
import { Failure, type Problem } from '../cluster/problem.ts';

/** What is new in one record. Steps and happenings are numbered, so a report that is written twice counts once. */
export interface Report {
  asked?: AuditRequest & { startedAt: number };
  /** The workflow run that wrote it. */
  run?: string;
  state: OperationState;
  /** The control plane's. */
  version?: string;
  steps?: (Omit<Step, 'problems' | 'waitingFor'> & { index: number })[];
  happenings?: (OperationEvent & { index: number })[];
  ending?: Pick<OperationRecord, 'problems' | 'warnings' | 'left'>;
}

export interface Unhashed {
  format: 1;
  /** The id of the operation, or of what was issued. */
  id: string;
  /** Counts the entries of that id, from 1. */
  number: number;
  at: number;
  parents: string[];
  report: Report;
}

/** Where a copy ends. Its heads are the entries that no other names as a parent. */
export interface Tip {
  count: number;
  heads: string[];
  /** The last few hashes, by which a copy that lacks these heads still finds common ground. */
  recent: string[];
  lastBackup?: number;
}

/** Some entries, compressed. `next` is where the following parcel starts. */
export interface Parcel {
  packed?: string;
  next?: number;
}

/** One host's copy. */
export interface TrailCopy {
  address: string;
  tip(): Promise<Tip>;
  beyond(tip: Tip, from: number): Promise<Parcel>;
  take(packed: string): Promise<unknown>;
  append(entry: Unhashed): Promise<unknown>;
}

export interface Written {
  /** Addresses. */
  on: string[];
  /** Why the others were left out. */
  problems: Problem[];
}

/** Gives every keeper that answers all that the others hold, and then the entry. */
export async function writeEntry(keepers: TrailCopy[], entry: Omit<Unhashed, 'format' | 'parents'>): Promise<Written> {
  const problems: Problem[] = [];
  const tips = new Map<TrailCopy, Tip>();
  async function orDrop<T>(keeper: TrailCopy, work: Promise<T>): Promise<T | undefined> {
    try {
      return await work;
    } catch (error) {
      if (!(error instanceof Failure)) throw error;
      tips.delete(keeper);
      problems.push(...error.problems);
      return undefined;
    }
  }

  const found = await Promise.all(keepers.map((keeper) => orDrop(keeper, keeper.tip())));
  for (const [index, keeper] of keepers.entries()) if (found[index]) tips.set(keeper, found[index]);

  async function heal(target: TrailCopy, own: Tip): Promise<void> {
    const known = new Set([extentOf(own)]);
    for (const [source, tip] of tips) {
      if (tip.count === 0 || known.has(extentOf(tip))) continue;
      let parcel: Parcel | undefined = { next: 0 };
      while (parcel?.next !== undefined && tips.has(target)) {
        parcel = await orDrop(source, source.beyond(own, parcel.next));
        if (parcel?.packed) await orDrop(target, target.take(parcel.packed));
      }
      if (parcel) known.add(extentOf(tip));
    }
  }
  await Promise.all([...tips].map(([keeper, tip]) => heal(keeper, tip)));

  // Only the heads of those that are left: each of them now holds all of these.
  const parents = [...new Set([...tips.values()].flatMap(({ heads }) => heads))].sort();
  await Promise.all([...tips.keys()].map((keeper) => orDrop(keeper, keeper.append({ format: 1, ...entry, parents }))));
  return { on: [...tips.keys()].map(({ address }) => address), problems };
}

const extentOf = ({ count, heads }: Tip) => canonical([count, heads]);

/** The first items that fit in about `limit` characters of JSON, and at least one. */
export function firstWithin<T>(items: T[], limit: number): T[] {
  let size = 0;
  const over = items.findIndex((item) => (size += JSON.stringify(item).length) > limit);
  return over < 0 ? items : items.slice(0, Math.max(1, over));
}
