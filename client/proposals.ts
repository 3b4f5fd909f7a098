// From an intent to an operation that a person or a program can look at, and then start.
import type { ClusterReader, Read } from '../activities/runtime/contract.ts';
import type { ActivityDeps } from '../activities/runtime/run.ts';
import type { Confirmation, Note } from '../cluster/audit.ts';
import { heldBy } from '../cluster/gates/ownership.ts';
import type { HandOver } from '../cluster/hand-over.ts';
import type { StartTerms } from '../cluster/inputs.ts';
import type { Intent } from '../cluster/intent.ts';
import type { Progress } from '../cluster/operation.ts';
import type { Plan } from '../cluster/plan.ts';
import type { Problem } from '../cluster/problem.ts';
import type { Claim } from '../cluster/records.ts';
import type { RequestInput } from '../cluster/request.ts';
import type { Survey } from '../cluster/survey.ts';
import { operationOnHosts } from '../inspect/operation-on-hosts.ts';
import type { Draft } from '../planner/draft.ts';
import { planIntent } from '../planner/index.ts';
import { changesAddons, needsOf } from '../planner/portable.ts';
import { fileDigestOf, paramsOf, purposeOf } from '../planner/start.ts';
import type { Operations } from './operations/operations.ts';
import { heldWaiting, losesItsWait } from './operations/steering.ts';

export interface ProposalOptions {
  /** Displaces an operation that holds the cluster through another Temporal server. */
  takeOver?: boolean;
  /** Leaves the operation to the long-lived workers. It is refused unless one answers, and has all that it needs. */
  detach?: boolean;
}

/** What an operation would do. Nothing has changed until `start`, and nothing runs until `follow` unless it is detached. */
export interface Proposal {
  summary: string[];
  warnings: Problem[];
  /** That of an `apply`. */
  plan?: Plan;
  /** @internal By address, the SSH keys that were met. */
  hostKeys: Record<string, string | undefined>;
  /** There is nothing to do. */
  empty: boolean;
  /** The open operation that `start` would end. To confirm at a prompt after asking this is to agree to that. */
  replaces(): Promise<Progress | undefined>;
  start(
    note?: Note & { confirmation?: Confirmation; /** @internal */ handOver?: HandOver },
  ): Promise<{ resumed: boolean; superseded?: string }>;
}

export interface PlanningOptions extends ProposalOptions {
  /** No Temporal server is started, and a claim on the cluster is reported rather than refused. */
  readOnly?: boolean;
  /** Stops the reading of hosts. */
  signal?: AbortSignal;
}

export interface Proposer extends ClusterReader {
  readonly deps: Pick<ActivityDeps, 'cache'>;
  connect(): Promise<Operations>;
  termsOf(note: Note, through?: Operations): Promise<StartTerms>;
  remember(): Promise<void>;
}

/** The holder, if it is on another Temporal server and rests. One that runs there refuses the command. */
async function restingElsewhere(client: Proposer, claim: Claim | undefined): Promise<Progress | undefined> {
  if (!claim || claim.server === (await client.connect()).server) return undefined;
  const progress = await operationOnHosts(client, claim);
  if (progress?.state === 'parked' || progress?.state === 'waiting') return progress;
  throw heldBy(claim);
}

export async function assertUnclaimed(client: Proposer, found: Survey, takeOver = false): Promise<void> {
  if (found.lastClaim) await (await client.connect()).endIfOvertaken(() => Promise.resolve(found.lastClaim));
  if (!takeOver) await restingElsewhere(client, found.claim);
}

export async function propose(client: Proposer, intent: Intent, how: PlanningOptions = {}): Promise<Proposal> {
  const read: Read = async (...args) => {
    how.signal?.throwIfAborted();
    return client.read(...args);
  };
  const [draft, operations] = await Promise.all([
    planIntent(
      { cluster: client.cluster, read, cache: client.deps.cache },
      intent,
      (found) => how.readOnly || assertUnclaimed(client, found, how.takeOver),
    ),
    how.readOnly ? undefined : client.connect(),
  ]);
  if (how.detach && !draft.empty) await operations?.assertServed(await needsOf(draft, client.deps.cache));
  if (draft.plan && draft.empty && !how.readOnly) await client.remember();
  return proposalOf(client, draft, how.takeOver, how.detach ? { intent, confirmed: draft.digest } : undefined);
}

export function proposalOf(
  client: Proposer,
  draft: Draft,
  takeOver = false,
  detached?: { intent: Intent; confirmed: string },
): Proposal {
  const { cluster } = client;
  const { kind, summary, warnings, empty, plan, params } = draft;
  const { holder, hosts } = params.basis;
  const purpose = { ...purposeOf(cluster, draft), detach: detached !== undefined };
  const hostKeys = Object.fromEntries(hosts.map(({ member }) => [member.address, member.hostKey]));
  let replaced: Progress | undefined;
  const resting = () => restingElsewhere(client, takeOver ? undefined : holder);
  const replaces = async () => (replaced = (await (await client.connect()).replaced(purpose)) ?? (await resting()));

  const start: Proposal['start'] = async ({ confirmation = 'program', handOver, ...given } = {}) => {
    const [operations, other] = await Promise.all([client.connect(), resting()]);
    const replacing = confirmation === 'prompt' ? replaced?.id : undefined;
    if (handOver && holder?.operation !== handOver.operation) throw heldBy(holder);
    const same = other?.kind === kind && holder?.request?.file === fileDigestOf(cluster);
    if (other && losesItsWait(other) && !handOver && !same && other.id !== replacing)
      throw heldWaiting(cluster.name, other);

    const terms = { ...(await client.termsOf(given, operations)), confirmation, displaces: other?.id };
    const command = { file: cluster, addonsUnchanged: !changesAddons(plan), takeOver };
    const request =
      detached &&
      ((id: string): RequestInput => ({
        ...{ format: 1, workflow: 'request', cluster: cluster.name, ifBusy: 'report', intent: detached.intent, terms },
        authority: { confirmed: detached.confirmed },
        hostKeys,
        command: { ...command, id },
      }));
    const note = { actor: terms.actor, reason: terms.reason };
    const input = paramsOf(cluster, draft, terms, handOver);
    const started = await operations.start({
      ...purpose,
      note,
      input,
      hosts: cluster.hosts.length,
      request,
      takeOver,
      replacing,
    });
    if (plan) await client.remember();
    return { ...started, superseded: started.superseded ?? other?.id };
  };
  return { summary, warnings, empty, plan, hostKeys, replaces, start };
}
