// Steering an operation that rests on another Temporal server, or that another home started.
import type { OperationRecord, Steering } from '../cluster/audit.ts';
import { heldBy } from '../cluster/gates/ownership.ts';
import type { HandOver } from '../cluster/hand-over.ts';
import type { StoredRequest } from '../cluster/intent.ts';
import { membersOf } from '../cluster/members.ts';
import type { Progress } from '../cluster/operation.ts';
import { type Plan, removalsIn } from '../cluster/plan.ts';
import { Failure, refusal } from '../cluster/problem.ts';
import type { Claim } from '../cluster/records.ts';
import { progressOf, recordOnHosts } from '../inspect/operation-on-hosts.ts';
import { basisOf, survey } from '../inspect/survey.ts';
import { fileDigestOf } from '../planner/start.ts';
import { addressed, steeringProblems } from './operations/steering.ts';
import { assertUnclaimed, type Proposal, proposalOf, propose, type Proposer } from './proposals.ts';

const AGAIN = 'Run the command that started it again: it shows what it would do now, and replaces the operation.';

function cannot(id: string, why: string, remedy = AGAIN): Failure {
  return refusal('HandOver', `Operation ${id} cannot be carried on from here: ${why}.`, remedy);
}

/** What a plan destroys. Each must have been confirmed. */
function losses(plan: Plan | undefined): string[] {
  const members =
    plan?.hosts.flatMap(({ name, dropsMember }) => (dropsMember ? `drop the etcd member of ${name ?? ''}` : [])) ?? [];
  return [...members, ...removalsIn(plan?.changes ?? []).deleted.map((title) => `delete ${title}`)];
}

/** Refuses one that would now do what nobody has confirmed. */
async function proposalFor(client: Proposer, record: OperationRecord, { invoked }: StoredRequest): Promise<Proposal> {
  const proposal = await propose(client, invoked);
  const [unseen] = losses(proposal.plan).filter((loss) => !losses(record.plan).includes(loss));
  if (unseen) throw cannot(record.id, `it would now ${unseen}, which its plan did not show`);
  if (proposal.plan?.adopts && record.kind !== 'adopt') throw cannot(record.id, 'it would now adopt hosts');
  if (invoked.command === 'remove' && proposal.warnings.some(({ name }) => name === 'DeadHost') !== invoked.dead)
    throw cannot(record.id, `${invoked.host} ${invoked.dead ? 'answers again' : 'no longer answers'}`);
  return proposal;
}

function withoutBackup(id: string): Failure {
  const remedy =
    'If `slipway status` says that the cluster runs, `slipway apply` does the rest. Otherwise run `slipway restore` again.';
  return cannot(id, 'the backup and its key are on the machine that began it', remedy);
}

/** It needs no plan, so nothing in the file or the cluster can refuse it. */
async function cancellation(client: Proposer, { id, kind }: Progress): Promise<Proposal> {
  const found = await survey(client.read, client.cluster);
  await assertUnclaimed(client, found);
  const params = { cluster: client.cluster, basis: basisOf(found, membersOf(client.cluster, found)) };
  const summary = [`Cancel operation ${id}.`];
  return proposalOf(client, { kind, detail: ['cancel', id], summary, warnings: [], empty: false, params });
}

/** Starts the operation that takes the other's place. Nothing runs until `follow`. */
export async function handOver(client: Proposer, claim: Claim, given: Steering): Promise<void> {
  const record = await recordOnHosts(client, claim);
  const progress = record && progressOf(record);
  if (!record || (progress?.state !== 'parked' && progress?.state !== 'waiting')) throw heldBy(claim);
  const { id, steps, waiting } = progress;
  const steering = addressed(given, steps);
  const problems =
    steering.command === 'resume' && waiting?.until !== undefined ? [] : steeringProblems(steering, progress, true);
  if (problems.length > 0) throw new Failure('refused', ...problems);
  if (steering.command === 'pause')
    throw refusal(
      'Steering',
      `Operation ${id} rests already, and nothing here runs it.`,
      'Pause it where it was started, or cancel it.',
    );

  const { request } = claim;
  if (steering.command !== 'cancel') {
    if (!request) throw progress.kind === 'restore' ? withoutBackup(id) : cannot(id, 'an earlier release began it');
    if (request.file !== fileDigestOf(client.cluster))
      throw cannot(
        id,
        'it began with another cluster file, or other patches or addons',
        `Use the file that it began with. Or: ${AGAIN}`,
      );
  }
  const proposal = await (request && steering.command !== 'cancel'
    ? proposalFor(client, record, request)
    : cancellation(client, progress));

  const hostsIn = (state: string) => steps.flatMap((step) => (step.state === state ? (step.host ?? []) : []));
  const skipping =
    steering.command === 'skip'
      ? hostsIn('parked').filter((host) => steering.hosts.length === 0 || steering.hosts.includes(host))
      : [];
  const shown = new Set(
    record.plan?.hosts
      .filter(({ changes }) => changes.some(({ phase }) => phase === 'prepare'))
      .map(({ address }) => address),
  );
  const terms: HandOver = {
    operation: id,
    steering,
    parked: steps
      .filter(({ state }) => state === 'parked')
      .map(({ host, name, phase, problems }) => ({
        host,
        name,
        phase,
        problems: problems.map(({ evidence, ...problem }) => problem),
      })),
    skipped: [...new Set([...(request?.skipped ?? []), ...hostsIn('skipped'), ...skipping])],
    unconfirmed: client.cluster.hosts.flatMap(({ address, prepare }) =>
      prepare && !shown.has(address) ? address : [],
    ),
  };
  await proposal.start({
    actor: steering.actor,
    reason: steering.reason ?? record.reason,
    confirmation: record.confirmation,
    handOver: terms,
  });
}
