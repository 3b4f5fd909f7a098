// One cluster file and everything that can be done with it. The command line is a thin layer over this.
import { join } from 'node:path';
import type { Host } from '../access/host.ts';
import { hostPool } from '../access/pool.ts';
import type { Read } from '../activities/contract.ts';
import { reader, type Surroundings } from '../activities/run.ts';
import { heldBy } from '../cluster/gates/ownership.ts';
import type { Request } from '../cluster/inputs.ts';
import { canonicalIp, isIp } from '../cluster/net.ts';
import type { Command, OperationKind, Progress } from '../cluster/operation.ts';
import { hasWork, type Plan, type PlanOptions } from '../cluster/plan.ts';
import { Failure, type Problem } from '../cluster/problem.ts';
import type { Contact, Site } from '../cluster/site.ts';
import type { Cluster } from '../cluster/spec.ts';
import type { Survey } from '../cluster/survey.ts';
import { type Env, homeOf } from '../workers/home.ts';
import { loadCluster } from './load.ts';
import { connectOperations, type FollowOptions, hasHistory, type Operations } from './operations.ts';
import { digestOf, makePlan } from './plan.ts';
import { needsOf, portable } from './portable.ts';
import {
  type Draft,
  draftLeftover,
  draftRemoval,
  draftRenewal,
  draftReset,
  memberNamed,
  runningRecord,
  withMemberListed,
} from './repairs.ts';
import { runningSite, survey } from './survey.ts';

export interface ClientOptions {
  env: Env;
  /** Hosts to use in place of SSH, and the pace to match them. */
  hosts?: (contact: Contact) => Host;
  pollMs?: number;
  backoffMs?: number;
}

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
  start(): Promise<{ resumed: boolean; superseded?: string }>;
}

type Loaded = Awaited<ReturnType<typeof loadCluster>>;

export class ClusterClient {
  readonly cluster: Cluster;
  readonly warnings: Loaded['warnings'];
  readonly read: Read;
  readonly #options: ClientOptions;
  readonly #surroundings: Surroundings;
  readonly #pool;
  #operations?: Promise<Operations>;

  constructor({ cluster, warnings }: Loaded, options: ClientOptions) {
    const home = homeOf(options.env);
    this.cluster = cluster;
    this.warnings = warnings;
    this.#options = options;
    this.#pool = hostPool({ home });
    const host = options.hosts ?? ((contact: Contact) => this.#pool.host(contact));
    this.#surroundings = { host, cache: join(home, 'downloads'), pollMs: options.pollMs ?? 300 };
    this.read = reader(this.#surroundings);
  }

  survey(): Promise<Survey> {
    return survey(this.read, this.cluster);
  }

  site(found: Survey): Site {
    return runningSite(this.cluster, found);
  }

  /** With `readOnly`, no Temporal server is started, and a claim on the cluster is reported rather than refused. */
  async proposeApply(
    options: PlanOptions,
    how: ApplyOptions & { readOnly?: boolean } = {},
  ): Promise<Proposal & { plan: Plan }> {
    const found = how.readOnly ? await this.survey() : await this.surveyUnclaimed(how);
    const { plan, request } = await makePlan(this.read, this.cluster, found, options);
    if (how.detach && hasWork(plan)) {
      await (await this.#connect()).assertServed(await needsOf(request, this.#surroundings.cache));
    }
    const draft = { summary: [], warnings: plan.warnings, empty: !hasWork(plan), request };
    return { ...this.propose('apply', options, draft, how), plan };
  }

  /** Resumes the open operation if it is this very request. */
  async resumeApply(options: PlanOptions, { detach }: ApplyOptions = {}): Promise<Progress | undefined> {
    if (!hasHistory(this.#options.env)) return undefined;
    const operations = await this.#connect();
    const purpose = { ...this.#purpose('apply', options), detach };
    const progress = await operations.resumable(purpose);
    return progress && (await operations.resume(purpose)) ? progress : undefined;
  }

  async proposeRemove(host: string, how: ProposalOptions = {}): Promise<Proposal> {
    const first = await this.surveyUnclaimed(how);
    const members = first.record?.members ?? runningRecord(this.cluster, first).members;
    const member = memberNamed(members, host);
    const leftover = member ? undefined : draftLeftover(this.cluster, first, host);
    if (leftover) return this.propose('reset', leftover.request.hosts, leftover, how);
    if (!member) {
      const remedy = `Its members are ${members.map(({ name }) => name).join(', ')}.`;
      throw new Failure('refused', {
        name: 'UnknownHost',
        reason: `${host} is no member of ${this.cluster.name}.`,
        remedy,
      });
    }
    const cluster = withMemberListed(this.cluster, member);
    const found = cluster === this.cluster ? first : await survey(this.read, cluster);
    const draft = draftRemoval(this.cluster, cluster, found, member);
    return this.propose('remove', [member.address, draft.request.dead], draft, how);
  }

  async proposeReset(how: ProposalOptions = {}): Promise<Proposal> {
    return this.propose('reset', [], draftReset(this.cluster, await this.surveyUnclaimed(how)), how);
  }

  async proposeRenewal(how: ProposalOptions = {}): Promise<Proposal> {
    return this.propose('renewCertificates', [], draftRenewal(this.cluster, await this.surveyUnclaimed(how)), how);
  }

  /** The open operation, or else the latest. */
  async current(): Promise<Progress | undefined> {
    return hasHistory(this.#options.env) ? (await this.#connect()).current() : undefined;
  }

  /** Hosts may be given by address or by node name. */
  async steer(command: Command): Promise<void> {
    const operations = await this.#connect();
    if (!('hosts' in command)) return operations.steer(command);
    const steps = command.hosts.length > 0 ? ((await operations.current())?.steps ?? []) : [];
    const hosts = command.hosts.map((word) => {
      const text = word.trim().toLowerCase();
      return isIp(text) ? canonicalIp(text) : (steps.find(({ name }) => name === text)?.host ?? word);
    });
    return operations.steer({ ...command, hosts });
  }

  async follow(onProgress: (progress: Progress) => void, options?: FollowOptions): Promise<Progress> {
    return (await this.#connect()).follow(onProgress, options);
  }

  async close(): Promise<void> {
    const operations = await this.#operations?.catch(() => undefined);
    await operations?.close();
    await this.#pool.close();
  }

  /** A survey for an operation. It refuses at once if an operation on another Temporal server holds the cluster. */
  async surveyUnclaimed({ takeOver }: ProposalOptions): Promise<Survey> {
    const [found, { server }] = await Promise.all([this.survey(), this.#connect()]);
    if (found.claim && found.claim.server !== server && !takeOver) throw heldBy(found.claim);
    return found;
  }

  /** `detail` is what, beside the file, tells this request from another of its kind. */
  propose<R extends Request>(
    kind: OperationKind,
    detail: unknown,
    { request, ...draft }: Draft<R>,
    { takeOver = false, detach }: ApplyOptions,
  ): Proposal {
    const input = { ...request, backoffMs: this.#options.backoffMs ?? 500 };
    const start = async () =>
      (await this.#connect()).start({
        ...this.#purpose(kind, detail),
        input,
        takeOver,
        detach,
        supersede: 'if-stalled',
      });
    return { ...draft, start };
  }

  #purpose(kind: OperationKind, detail: unknown) {
    return {
      kind,
      intent: digestOf([this.cluster, detail]),
      portableIntent: digestOf([portable(this.cluster), detail]),
    };
  }

  #connect(): Promise<Operations> {
    return (this.#operations ??= import('../activities/index.ts').then(({ createActivities }) =>
      connectOperations({
        cluster: this.cluster.name,
        env: this.#options.env,
        activities: createActivities(this.#surroundings),
      }),
    ));
  }
}

export async function openCluster(file: string, options: ClientOptions): Promise<ClusterClient> {
  return new ClusterClient(await loadCluster(file), options);
}
