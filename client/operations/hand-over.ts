// Steering an operation that rests on another Temporal server, or that another home started.
import type { OperationRecord, Steering } from '../../cluster/audit.ts';
import { heldBy } from '../../cluster/gates/ownership.ts';
import type { HandOver } from '../../cluster/hand-over.ts';
import type { StoredRequest } from '../../cluster/intent.ts';
import type { Progress } from '../../cluster/operation.ts';
import { type Plan, removalsIn } from '../../cluster/plan.ts';
import { Failure, refusal } from '../../cluster/problem.ts';
import type { Claim } from '../../cluster/records.ts';
import { progressOf, recordOnHosts } from '../../inspect/operation-on-hosts.ts';
import { basisOf, membersOf } from '../../inspect/survey.ts';
import { proposeMaintenance } from '../../planner/maintain.ts';
import type { ClusterClient } from '../cluster.ts';
import type { Proposal } from '../proposals.ts';
import { addressed, steeringProblems } from './steering.ts';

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

async function proposalFor(
  client: ClusterClient,
  record: OperationRecord,
  { invoked }: StoredRequest,
): Promise<Proposal> {
  switch (invoked.command) {
    case 'apply': {
      const proposal = await client.proposeApply(invoked.options);
      const [unseen] = losses(proposal.plan).filter((loss) => !losses(record.plan).includes(loss));
      if (unseen) throw cannot(record.id, `it would now ${unseen}, which its plan did not show`);
      if (proposal.plan.adopts && record.kind !== 'adopt') throw cannot(record.id, 'it would now adopt hosts');
      return proposal;
    }
    case 'remove': {
      const proposal = await client.proposeRemove(invoked.host);
      if (proposal.warnings.some(({ name }) => name === 'DeadHost') === invoked.dead) return proposal;
      throw cannot(record.id, `${invoked.host} ${invoked.dead ? 'answers again' : 'no longer answers'}`);
    }
    case 'maintain':
      return proposeMaintenance(client, invoked.options);
    case 'renew':
      return client.proposeRenewal();
    case 'reset':
      return client.proposeReset();
  }
}

function withoutBackup(id: string): Failure {
  const remedy =
    'If `slipway status` says that the cluster runs, `slipway apply` does the rest. Otherwise run `slipway restore` again.';
  return cannot(id, 'the backup and its key are on the machine that began it', remedy);
}

/** It needs no plan, so nothing in the file or the cluster can refuse it. */
async function cancellation(client: ClusterClient, { id, kind }: Progress): Promise<Proposal> {
  const found = await client.surveyUnclaimed({});
  const request = { cluster: client.cluster, basis: basisOf(found, membersOf(client.cluster, found)) };
  return client.propose(
    kind,
    ['cancel', id],
    { summary: [`Cancel operation ${id}.`], warnings: [], empty: false, params: request },
    {},
  );
}

/** Starts the operation that takes the other's place. Nothing runs until `follow`. */
export async function handOver(client: ClusterClient, claim: Claim, given: Steering): Promise<void> {
  const record = await recordOnHosts(client, claim);
  const progress = record && progressOf(record);
  if (!record || (progress?.state !== 'parked' && progress?.state !== 'waiting')) throw heldBy(claim);
  const { id, steps, waiting } = progress;
  const steering = addressed(given, steps);
  const problems =
    steering.command === 'resume' && waiting?.for === 'window' ? [] : steeringProblems(steering, progress, true);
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
    if (request.file !== client.fileDigest)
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
