// Judges the hosts' copies, or an export.
import type { Verification } from '../cluster/audit.ts';
import { firstLines } from '../cluster/lists.ts';
import type { Problem } from '../cluster/problem.ts';
import { conflictsIn, type Entry, extended, gapsIn, merged, NOTHING, readSheet } from './chain.ts';

const FAULTS_SHOWN = 20;

export interface Examined {
  /** A host's address, or a file's path. */
  name: string;
  entries: Entry[];
  faults: string[];
  /** Why it could not be read. */
  silence?: Problem[];
}

function damage(reason: string, remedy: string, faults: string[]): Problem {
  return { name: 'TrailDamaged', reason, remedy, evidence: firstLines(faults, FAULTS_SHOWN) };
}

/** `kept` are heads from an earlier check. Only they show a trail that was rewritten whole, or cut back on every host. */
function verdict(copies: Examined[], kept: string[], problems: Problem[], warnings: Problem[]): Verification {
  const all = merged(...copies.map(({ entries }) => entries));
  const lost = kept.filter((head) => !all.some(({ hash }) => hash === head));
  const conflicts = conflictsIn(all);
  const remedy = "Search the hosts' copies for these hashes, and find out who had root where they differ.";
  const found = [
    ...problems,
    ...(conflicts.length > 0 ? [damage('An entry was rewritten on some host.', remedy, conflicts)] : []),
    ...lost.map((head) => ({
      name: 'TrailRewritten',
      reason: `The entry ${head} is not in the trail.`,
      remedy:
        "If that was this cluster's head, the trail has been cut back or rewritten since. Compare it with an export or a backup.",
    })),
  ];
  const stateOf = ({ entries, faults, silence }: Examined) =>
    silence ? 'unreachable' : faults.length > 0 ? 'damaged' : entries.length < all.length ? 'behind' : 'whole';
  return {
    ok: found.length === 0,
    entries: all.length,
    heads: extended(NOTHING, all).heads,
    copies: copies.map((copy) => ({ name: copy.name, state: stateOf(copy), entries: copy.entries.length })),
    problems: found,
    warnings,
  };
}

export function verifyCopies(copies: Examined[], folder: string, kept: string[] = []): Verification {
  const remedy = `Find out who changed ${folder} there. If another copy is whole, move that folder away: the next entry fills it again.`;
  const problems = copies.flatMap(({ name, faults }) =>
    faults.length > 0 ? [{ ...damage('Its copy of the audit trail was altered.', remedy, faults), host: name }] : [],
  );
  return verdict(
    copies,
    kept,
    problems,
    copies.flatMap(({ silence = [] }) => silence),
  );
}

export function verifyExport(name: string, text: string, kept: string[] = []): Verification {
  const { entries, seal, ...sheet } = readSheet(text);
  const faults = [
    ...sheet.faults,
    ...(sheet.faults.length > 0 || seal?.selection ? [] : gapsIn(entries)),
    ...(seal && seal.from.count > 0 ? [`it leaves out the first ${seal.from.count} entries`] : []),
    ...(seal?.faults ?? []).map((fault) => `when it was exported: ${fault}`),
  ];
  const reason = `${name} is not an unaltered export of a sound trail.`;
  const remedy = 'Check the file that `slipway history --export jsonl` wrote; a CSV export has no hashes.';
  const selection = {
    name: 'TrailSelection',
    reason: `${name} holds selected records, so it cannot show that none is left out.`,
    remedy: 'Export without filters for that.',
  };
  const problems = faults.length > 0 ? [damage(reason, remedy, faults)] : [];
  return verdict([{ name, entries, faults }], kept, problems, seal?.selection ? [selection] : []);
}
