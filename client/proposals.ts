// What each operation would do, from a survey of the cluster.
import type { Read } from '../activities/runtime/contract.ts';
import type { Confirmation, Note } from '../cluster/audit.ts';
import type { HandOver } from '../cluster/hand-over.ts';
import type { PlanOptions } from '../cluster/intent.ts';
import { KUBELET_PORT, SSH_PORT } from '../cluster/net.ts';
import type { Progress } from '../cluster/operation.ts';
import { hasWork, type Plan } from '../cluster/plan.ts';
import { Failure, type Problem, refusal } from '../cluster/problem.ts';
import type { Member } from '../cluster/records.ts';
import { isControlPlane } from '../cluster/site.ts';
import type { Survey } from '../cluster/survey.ts';
import { survey } from '../inspect/survey.ts';
import { draftAdoption } from '../planner/adopt/draft.ts';
import { withAdoptees } from '../planner/adopt/survey.ts';
import { assertAddonsDetachable } from '../planner/apply/addons.ts';
import { makePlan } from '../planner/apply/plan.ts';
import { needsOf } from '../planner/portable.ts';
import { draftLeftover, draftRemoval, memberNamed, runningRecord, withMemberListed } from '../planner/repairs.ts';
import type { ClusterClient } from './cluster.ts';

export interface ProposalOptions {
  /** Displaces an operation that holds the cluster through another Temporal server. */
  takeOver?: boolean;
}

export interface ApplyOptions extends ProposalOptions {
  /** Leaves the operation to the long-lived workers. It is refused unless one answers, and has all that it needs. */
  detach?: boolean;
}

/** What an operation would do. Nothing has changed until `start`, and nothing runs until `follow` unless it is detached. */
export interface Proposal {
  summary: string[];
  warnings: Problem[];
  /** There is nothing to do. */
  empty: boolean;
  /** The open operation that `start` would end. To confirm at a prompt after asking this is to agree to that. */
  replaces(): Promise<Progress | undefined>;
  start(
    note?: Note & { confirmation?: Confirmation; /** @internal */ handOver?: HandOver },
  ): Promise<{ resumed: boolean; superseded?: string }>;
}

export interface Planning extends ApplyOptions {
  /** No Temporal server is started, and a claim on the cluster is reported rather than refused. */
  readOnly?: boolean;
  /** Stops the reading of hosts. */
  signal?: AbortSignal;
}

export async function proposeApply(
  client: ClusterClient,
  options: PlanOptions,
  how: Planning,
): Promise<Proposal & { plan: Plan }> {
  const { cluster } = client;
  const read: Read = async (...args) => {
    how.signal?.throwIfAborted();
    return client.read(...args);
  };
  const planned = async () => {
    const seen = await survey(read, cluster);
    if (!how.readOnly) await client.unclaimed(seen, how);
    const { survey: found, adoptees } = await withAdoptees(read, cluster, seen);
    return { record: found.record, ...(await makePlan(read, cluster, found, options, adoptees)) };
  };
  const [{ record, plan, params }, operations] = await Promise.all([
    planned(),
    how.readOnly ? undefined : client.connect(),
  ]);
  if (how.detach && (hasWork(plan) || plan.adopts)) {
    assertAddonsDetachable(params.objects);
    await operations?.assertServed(await needsOf(params, client.deps.cache));
  }
  const invoked = { command: 'apply', options } as const;
  const draft = { summary: [], warnings: plan.warnings, empty: !hasWork(plan), params, plan, invoked };
  const proposal =
    plan.adopts && record
      ? client.propose('adopt', plan.adopts, { ...draftAdoption(plan, params, record), invoked }, how)
      : client.propose('apply', options, draft, how);
  if (proposal.empty && !how.readOnly) await client.remember();
  const start: Proposal['start'] = async (...asked) => {
    const started = await proposal.start(...asked);
    await client.remember();
    return started;
  };
  return { ...proposal, plan, start };
}

export async function proposeRemove(client: ClusterClient, host: string, how: ProposalOptions): Promise<Proposal> {
  const { cluster } = client;
  const first = await client.surveyUnclaimed(how);
  const members = first.record?.members ?? runningRecord(cluster, first).members;
  const unwiped = (first.record?.unwiped ?? []).filter(
    (old) => !members.some(({ address }) => address === old.address),
  );
  const member = memberNamed([...members, ...unwiped], host);
  const leftover = member ? undefined : draftLeftover(cluster, first, host);
  if (leftover)
    return client.propose(
      'reset',
      leftover.params.hosts,
      { ...leftover, invoked: { command: 'remove', host, dead: false } },
      how,
    );
  if (!member) {
    const remedy = `Its members are ${members.map(({ name }) => name).join(', ')}.`;
    throw refusal('UnknownHost', `${host} is no member of ${cluster.name}.`, remedy);
  }
  const listed = withMemberListed(cluster, member);
  const found = listed === cluster ? first : await survey(client.read, listed);
  const draft = draftRemoval(cluster, listed, found, member);
  if (draft.params.dead && !draft.params.replaced) await assertDead(client.read, found, member);
  const invoked = {
    command: 'remove',
    host: member.address,
    dead: draft.warnings.some(({ name }) => name === 'DeadHost'),
  } as const;
  return client.propose('remove', [member.address, draft.params.dead], { ...draft, invoked }, how);
}

/** One failed login is no proof. A system with another host key is not the member, unless a kubelet runs there too. */
async function assertDead(read: Read, { hosts }: Survey, { address, name, ssh }: Member): Promise<void> {
  const { problems = [], refused = false } = hosts.find(({ spec }) => spec.address === address) ?? {};
  const stranger = problems.some((problem) => problem.name === 'HostKeyChanged');
  const witness = hosts.find(({ spec, seen }) => seen?.record && isControlPlane(spec));
  const ports = stranger ? [KUBELET_PORT] : [KUBELET_PORT, ssh.host === address ? ssh.port : SSH_PORT];
  const open = witness ? await read(witness.spec, 'openPorts', address, ports) : [];
  if (open.length === 0 && (stranger || !refused)) return;
  const reason = `${name} cannot be wiped, and is not dead: its ${open.includes(KUBELET_PORT) ? 'kubelet' : 'sshd'} answers. It would keep the cluster's keys.`;
  const remedy = 'Mend the login and run this again, or shut the host down first.';
  throw new Failure('refused', { name: 'HostAlive', host: address, reason, remedy }, ...problems);
}
