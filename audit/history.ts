// The audit trail, straight from the control-plane hosts: none of this needs Temporal or the home folder.
import type { ClusterReader } from '../activities/runtime/contract.ts';
import type { AuditRequest, HistoryFilter, OperationRecord, Verification } from '../cluster/audit.ts';
import { membersOf } from '../cluster/members.ts';
import { trailFolder } from '../cluster/paths.ts';
import { Failure, type Problem } from '../cluster/problem.ts';
import { runningVersion } from '../cluster/records.ts';
import { type Contact, isControlPlane } from '../cluster/site.ts';
import type { Survey } from '../cluster/survey.ts';
import { type Entry, merged, NOTHING, sealedText } from './chain.ts';
import { CURRENT, readCopy, unpack } from './copy.ts';
import { matcherOf } from './filter.ts';
import { newRecordId } from './origin.ts';
import { recordsOf } from './reports.ts';
import { type Examined, verifyCopies } from './verify.ts';
import { type TrailCopy, writeEntry } from './write.ts';

async function examine({ cluster: { name: cluster }, read }: ClusterReader, host: Contact): Promise<Examined> {
  const file = async (name: string) => {
    const packed = await read(host, 'readTrail', cluster, name);
    return packed === null ? undefined : unpack(packed);
  };
  try {
    const text = await file(CURRENT);
    const { names, joined } = await read(host, 'listTrail', cluster);
    const { entries, faults } = await readCopy({ list: () => Promise.resolve(names), read: file }, text);
    const emptied = joined && entries.length + faults.length === 0;
    return { name: host.address, entries, faults: emptied ? ['the host is a member, but has no copy'] : faults };
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    return { name: host.address, entries: [], faults: [], silence: error.problems };
  }
}

/** All that the control-plane hosts which answer hold between them. */
export class Trail {
  readonly #cluster: string;
  readonly #copies: Examined[];
  readonly #entries: Entry[];
  readonly #read: ReturnType<typeof recordsOf>;

  private constructor(cluster: string, copies: Examined[]) {
    this.#cluster = cluster;
    this.#copies = copies;
    this.#entries = merged(...copies.map(({ entries }) => entries));
    this.#read = recordsOf(this.#entries);
  }

  static async of(reach: ClusterReader): Promise<Trail> {
    const copies = await Promise.all(reach.cluster.hosts.filter(isControlPlane).map((host) => examine(reach, host)));
    const silences = copies.flatMap(({ silence = [] }) => silence);
    // An empty answer from a new host says nothing of what the silent ones hold.
    if (silences.length === 0 || copies.some(({ entries, faults }) => entries.length + faults.length > 0)) {
      return new Trail(reach.cluster.name, copies);
    }
    const remedy = 'Bring back any one. Its copy is whole up to the time when it was lost.';
    const reason = 'No control-plane host that holds the audit trail answers.';
    throw new Failure('transient', ...silences, { name: 'Trail', reason, remedy });
  }

  records(filter: HistoryFilter = {}): OperationRecord[] {
    return this.#read.records.filter(matcherOf(filter));
  }

  verify(heads?: string[]): Verification {
    const verification = verifyCopies(this.#copies, trailFolder(this.#cluster), heads);
    const { unread } = this.#read;
    const reason = `These cannot be shown, as their start is lost or a newer release wrote them: ${unread.join(', ')}.`;
    const warning: Problem = { name: 'TrailUnread', reason, remedy: 'Read them in `slipway history --export jsonl`.' };
    return { ...verification, warnings: [...verification.warnings, ...(unread.length > 0 ? [warning] : [])] };
  }

  /** Sealed JSON Lines. Damage is written into the seal, so that exporting cannot make an altered trail pass. */
  export(filter: HistoryFilter = {}): string {
    const chosen = new Set(this.records(filter).map(({ id }) => id));
    const selection = chosen.size < this.#read.records.length || undefined;
    const faults = this.#copies.flatMap(({ name, faults }) => faults.map((fault) => `${name}: ${fault}`));
    const entries = this.#entries.filter(({ id }) => !selection || chosen.has(id));
    return sealedText(entries, { part: 1, from: NOTHING, selection, faults: faults.length > 0 ? faults : undefined });
  }
}

/** When the latest backup was taken, as far as the hosts that answer know. */
export async function lastBackupOf({ cluster, read }: ClusterReader): Promise<number | undefined> {
  const tips = await Promise.allSettled(
    cluster.hosts.filter(isControlPlane).map((host) => read(host, 'trailTip', cluster.name)),
  );
  const times = tips.flatMap((tip) => (tip.status === 'fulfilled' ? (tip.value.lastBackup ?? []) : []));
  return times.length > 0 ? Math.max(...times) : undefined;
}

function keeperAt({ cluster: { name }, read }: ClusterReader, host: Contact): TrailCopy {
  return {
    address: host.address,
    tip: () => read(host, 'trailTip', name),
    beyond: (tip, from) => read(host, 'trailBeyond', name, tip, from),
    take: (packed) => read(host, 'takeTrail', name, packed),
    append: (entry) => read(host, 'appendTrail', name, entry),
  };
}

export function recordIssue(
  reach: ClusterReader,
  found: Survey,
  issued: Omit<AuditRequest, 'summary' | 'versionBefore'>,
): Promise<string> {
  const hosts = membersOf(reach.cluster, found).flatMap(({ node }) => (isControlPlane(node) ? [node] : []));
  return writeIssue(reach, hosts, { ...issued, summary: [], versionBefore: runningVersion(found.record) });
}

/** Resolves to the record's id once at least one of the hosts has it. */
export async function writeIssue(reach: ClusterReader, hosts: Contact[], asked: AuditRequest): Promise<string> {
  const at = Date.now();
  // Unlike operations, many of these may share a second.
  const id = newRecordId(at, 4);
  const { on, problems } = await writeEntry(
    hosts.map((host) => keeperAt(reach, host)),
    { id, number: 1, at, report: { asked: { ...asked, startedAt: at }, state: 'done', version: asked.versionBefore } },
  );
  if (on.length > 0) return id;
  throw new Failure('transient', ...problems, {
    name: 'Trail',
    reason: `No control-plane host could add this ${asked.kind} to the audit trail.`,
    remedy: 'Bring back any one, with room on its disk, and run the command again.',
  });
}
