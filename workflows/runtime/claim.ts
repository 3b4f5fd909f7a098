// The claim that makes an operation the only one on a cluster, and the record that it keeps there.
import { heldBy } from '../../cluster/gates/ownership.ts';
import { canonical } from '../../cluster/json.ts';
import { withMoves } from '../../cluster/move.ts';
import { Failure, SILENCE_REMEDY } from '../../cluster/problem.ts';
import {
  type Claim,
  type ClusterRecord,
  isMajority,
  isNewer,
  newestRecord,
  openClaim,
  recordHoldersOf,
} from '../../cluster/records.ts';
import { isControlPlane } from '../../cluster/site.ts';
import type { HostSpec } from '../../cluster/spec.ts';
import type { Bookkeeping } from '../../cluster/survey.ts';
import type { Operation, Run } from './operation.ts';

/** In one order for every operator. A member that did not answer the plan is tried only when the others fall short. */
function keepers(op: Operation, run: Run): HostSpec[] {
  const members = run.attempt > 1 ? recordHoldersOf(op.stored, []) : [];
  const silent = op.input.cluster.hosts.filter(({ address }) => !op.hosts.has(address) && members.includes(address));
  return [...op.nodes.filter(isControlPlane), ...silent].sort((a, b) => (a.address < b.address ? -1 : 1));
}

/** Hosts that fail for a passing reason are left out. */
async function answers<T>(hosts: HostSpec[], ask: (host: HostSpec) => Promise<T>): Promise<Map<HostSpec, T>> {
  const results = await Promise.allSettled(hosts.map(async (host) => [host, await ask(host)] as const));
  const errors = results.flatMap((result): unknown[] => (result.status === 'rejected' ? [result.reason] : []));
  for (const error of errors) if (!(error instanceof Failure) || error.kind === 'held') throw error;
  return new Map(results.flatMap((result) => (result.status === 'fulfilled' ? [result.value] : [])));
}

function assertMajority(some: Iterable<HostSpec>, all: string[]): void {
  const answered = [...some].map(({ address }) => address);
  if (all.length === 0 || isMajority(answered, all)) return;
  throw new Failure('transient', {
    name: 'Majority',
    reason: `A majority of the control-plane hosts is needed, and these could not be read or written: ${all.filter((address) => !answered.includes(address)).join(', ')}.`,
    remedy: `${SILENCE_REMEDY} Check that their disks have room.`,
  });
}

function stalePlan(): Failure {
  const reason = 'Another operation has changed the cluster since this one was planned.';
  return new Failure('refused', { name: 'StalePlan', reason, remedy: 'Run the command again.' });
}

const listed = (op: Operation) => op.input.cluster.hosts.filter(isControlPlane).map(({ address }) => address);

/**
 * Takes a new epoch on a majority of control-plane hosts. Two operators go through the hosts in the same order, so one
 * of them loses the first swap and gives up. `quorum` names the hosts of which a majority is needed, for the repairs
 * that must work when the cluster's own majority is gone.
 */
export function claimCluster(op: Operation, quorum?: string[]): Promise<void> {
  const { id, server, actor, takeOver, displaces, basis, stored: request } = op.input;
  const recordIn = (books: Map<HostSpec, Bookkeeping>) =>
    withMoves(newestRecord([...books.values()].map(({ cluster }) => cluster)), basis.moves);
  const attempt = async (run: Run) => {
    const before = await answers(keepers(op, run), (host) => run.on(host, 'readBookkeeping'));
    op.stored = recordIn(before);
    const needed = quorum ?? recordHoldersOf(op.stored, listed(op));
    assertMajority(before.keys(), needed);
    const others = [...before.values()].flatMap(({ claim }) => (claim && claim.operation !== id ? [claim] : []));
    const holder = openClaim(others);
    if (holder && holder.server !== server && !takeOver && holder.operation !== displaces) throw heldBy(holder);
    // This also stops an operation that someone has started anew from its copy in Temporal's history.
    if (op.epoch === 0 && [...before.values()].some(({ epoch }) => epoch > basis.epoch)) throw stalePlan();

    op.epoch = Math.max(op.epoch, basis.epoch + 1, ...others.map(({ epoch }) => epoch + 1));
    const mine: Claim = {
      format: 1,
      epoch: op.epoch,
      operation: id,
      server,
      actor,
      since: Date.now(),
      released: false,
      kind: op.status.progress.kind,
      request,
    };
    const after = new Map<HostSpec, Bookkeeping>();
    for (const [host, { claim }] of before) {
      const books = (await answers([host], () => run.on(host, 'claim', mine, claim ?? null))).get(host);
      if (books === null) throw heldBy(undefined);
      if (books) after.set(host, books);
    }
    assertMajority(after.keys(), needed);
    op.stored = recordIn(after);
    if (canonical(op.stored?.revision) !== canonical(basis.revision)) {
      // Where the others were wiped, a host that failed just now may hold the only copy of the record.
      const unheard = keepers(op, run).find((host) => !after.has(host));
      const older = basis.revision && isNewer(basis.revision, op.stored?.revision ?? [0, 0]);
      if (older && unheard) {
        const reason = "The cluster's latest record could not be read: this host failed, and the others lack it.";
        throw new Failure('transient', {
          name: 'Record',
          host: unheard.address,
          reason,
          remedy: 'Bring it back, or run the command again.',
        });
      }
      throw stalePlan();
    }
  };
  return op.step(undefined, 'claim', attempt, 'decisive');
}

export async function releaseCluster(op: Operation): Promise<void> {
  if (op.epoch === 0) return;
  const left = 'The claim on the cluster stays, so an operator on another Temporal server needs --take-over.';
  await op.cleanUp(undefined, 'release', left, async (run) => {
    const hosts = keepers(op, run);
    // A host that a later operation has claimed is fenced, and needs no release.
    const results = await Promise.allSettled(hosts.map((host) => run.on(host, 'release')));
    const failed = results.flatMap((result) => (result.status === 'rejected' ? [result] : []));
    if (failed[0] && failed.length === hosts.length) throw failed[0].reason;
  });
}

/** Fails unless a majority of the hosts that hold this record have taken the write. */
export async function onMajority(
  op: Operation,
  run: Run,
  record: ClusterRecord,
  write: (host: HostSpec) => Promise<unknown>,
): Promise<void> {
  assertMajority((await answers(keepers(op, run), write)).keys(), recordHoldersOf(record, listed(op)));
}

/** Changes the cluster's record on a majority. The operation acts on a change only once this has returned. */
export function saveRecord(
  op: Operation,
  change: (record: ClusterRecord) => Partial<ClusterRecord>,
  base?: ClusterRecord,
): Promise<void> {
  return op.locks.holding('record', async () => {
    if (op.isBatch) throw new Error('A batch has only a part of the record, and must not save it.');
    const before = base ?? op.record;
    const next = { ...before, ...change(before) };
    if (op.stored?.revision[0] === op.epoch && canonical(next) === canonical(op.stored)) return;
    next.revision = [op.epoch, (op.stored?.revision[1] ?? 0) + 1];
    await op.step(
      undefined,
      'record',
      (run) => onMajority(op, run, next, (host) => run.on(host, 'saveRecord', next)),
      'committed',
    );
    op.stored = next;
  });
}
