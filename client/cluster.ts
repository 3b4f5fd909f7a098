// One cluster file and everything that can be done with it. The command line is a thin layer over this.
import { join, resolve } from 'node:path';
import type { Host } from '../access/host.ts';
import { hostPool } from '../access/pool.ts';
import type { Read } from '../activities/runtime/contract.ts';
import { reader, type ActivityDeps } from '../activities/runtime/run.ts';
import { recordedKeys } from '../activities/state/recorded-keys.ts';
import { lastBackup, recordIssue, Trail } from '../audit/history.ts';
import { actorOf, planToKeep, reasonOf, sourceOf } from '../audit/origin.ts';
import type {
  Actor,
  AuditRequest,
  HistoryFilter,
  IssuedKind,
  Note,
  OperationRecord,
  Steering,
  Verification,
} from '../cluster/audit.ts';
import { withEncryptionDefault } from '../cluster/encryption.ts';
import type { Env } from '../cluster/env.ts';
import { heldBy } from '../cluster/gates/ownership.ts';
import type { OperationParams } from '../cluster/inputs.ts';
import type { PlanOptions } from '../cluster/intent.ts';
import type { OperationKind, Progress } from '../cluster/operation.ts';
import type { Plan } from '../cluster/plan.ts';
import type { Problem } from '../cluster/problem.ts';
import { type Claim, runningVersion } from '../cluster/records.ts';
import { type Contact, isControlPlane, type Site } from '../cluster/site.ts';
import type { Cluster } from '../cluster/spec.ts';
import type { Survey } from '../cluster/survey.ts';
import { loadCluster } from '../config/load.ts';
import { firstAnswer } from '../inspect/first-answer.ts';
import { claimOnHosts, operationOnHosts } from '../inspect/operation-on-hosts.ts';
import { membersOf, runningSite, survey } from '../inspect/survey.ts';
import manifest from '../package.json' with { type: 'json' };
import { digestOf } from '../planner/apply/plan.ts';
import { portable } from '../planner/portable.ts';
import { type Draft, draftRenewal, draftReset } from '../planner/repairs.ts';
import { homeOf } from '../workers/home/home.ts';
import type { HostReads } from '../workers/operator/host-reads.ts';
import { namesAServer } from '../workers/server/choose.ts';
import { remember } from './known.ts';
import { connectOperations, type FollowOptions, hasHistory, type Operations } from './operations/connect.ts';
import { addressed, heldWaiting } from './operations/steering.ts';
import {
  type ApplyOptions,
  type Planning,
  type Proposal,
  type ProposalOptions,
  proposeApply,
  proposeRemove,
} from './proposals.ts';

export type { ApplyOptions, Proposal, ProposalOptions };

export interface ClientOptions {
  env: Env;
  /** Who acts, for the audit trail. By default: the Temporal certificate's subject, the CI job's user or the login. */
  actor?: Actor;
  /** Hears what is no failure but must be known, such as that the embedded server's database was set aside. */
  warn?: (problem: Problem) => void;
  /** Hosts to use in place of SSH, and the pace to match them. */
  hosts?: (contact: Contact) => Host;
  pollMs?: number;
  backoffMs?: number;
}

type Loaded = Awaited<ReturnType<typeof loadCluster>> & { file?: string };

/** Hosts that are silent must not hold up the steering of an operation that is parked on them. */
const CLAIM_PATIENCE_MS = 3000;

export class ClusterClient {
  readonly cluster: Cluster;
  readonly warnings: Loaded['warnings'];
  readonly read: Read;
  readonly env: Env;
  readonly #options: ClientOptions;
  readonly #deps: ActivityDeps;
  readonly #pool;
  readonly #file?: string;
  #operations?: Promise<Operations>;
  #hostReads?: Promise<HostReads>;

  constructor({ cluster, warnings, file }: Loaded, options: ClientOptions) {
    const home = homeOf(options.env);
    this.cluster = cluster;
    this.warnings = warnings;
    this.env = options.env;
    this.#options = options;
    this.#file = file;
    this.#pool = hostPool({ home, recorded: recordedKeys(cluster, home) });
    const host = options.hosts ?? ((contact: Contact) => this.#pool.host(contact));
    this.#deps = { host, cache: join(home, 'downloads'), pollMs: options.pollMs ?? 300 };
    const direct = reader(this.#deps);
    this.read = async (contact, name, ...args) => {
      if (contact.queue === undefined) return direct(contact, name, ...args);
      this.#hostReads ??= import('../workers/operator/host-reads.ts').then(({ HostReads }) =>
        HostReads.open(cluster.name, options.env),
      );
      return (await this.#hostReads).read(contact, name, args);
    };
  }

  /** Asking Temporal anything takes a second or more, as the server has to start. */
  get startsServer(): boolean {
    return !namesAServer(this.env);
  }

  /** Reaches any host over SSH, whatever its `via`. */
  get deps(): ActivityDeps {
    return this.#deps;
  }

  survey(): Promise<Survey> {
    return survey(this.read, this.cluster);
  }

  site(found: Survey): Site {
    return runningSite(this.cluster, found);
  }

  proposeApply(options: PlanOptions, how: Planning = {}): Promise<Proposal & { plan: Plan }> {
    return proposeApply(this, options, how);
  }

  /** Resumes the open operation if it is this very request. */
  async resumeApply(
    options: PlanOptions,
    { detach, ...note }: ApplyOptions & Note = {},
  ): Promise<Progress | undefined> {
    if (!hasHistory(this.#options.env)) return undefined;
    const operations = await this.connect();
    const purpose = { ...this.#purpose('apply', options), detach, note: this.#signed(note, operations) };
    await operations.endIfOvertaken(() => this.#lastClaim());
    const progress = await operations.resumable(purpose);
    return progress && (await operations.resume(purpose)) ? progress : undefined;
  }

  /** Gets ready to run this request while it is planned. Only for a program that exits when it is done. */
  warmUp(options: PlanOptions): void {
    // Whatever fails here fails again, and is told, when it is needed.
    this.connect()
      .then((operations) => operations.warm(this.#purpose('apply', options)))
      .catch(() => undefined);
  }

  proposeRemove(host: string, how: ProposalOptions = {}): Promise<Proposal> {
    return proposeRemove(this, host, how);
  }

  async proposeReset(how: ProposalOptions = {}): Promise<Proposal> {
    return this.propose('reset', [], draftReset(this.cluster, await this.surveyUnclaimed(how)), how);
  }

  async proposeRenewal(how: ProposalOptions = {}): Promise<Proposal> {
    return this.propose('renewCertificates', [], draftRenewal(this.cluster, await this.surveyUnclaimed(how)), how);
  }

  /** The open operation, or else the latest. */
  async current(): Promise<Progress | undefined> {
    return hasHistory(this.#options.env) ? (await this.connect()).current() : undefined;
  }

  /** As `current`. It is `live` if a worker that runs it has just answered. */
  async observe(): Promise<{ progress: Progress; live: boolean } | undefined> {
    return hasHistory(this.#options.env) ? (await this.connect()).observe() : undefined;
  }

  /** Hosts may be given by address or by node name. An operation that rests elsewhere is carried on here. */
  async steer(given: Steering): Promise<void> {
    const operations = await this.connect();
    const command = { ...given, ...this.#signed(given, operations) };
    await operations.endIfOvertaken(() => this.#lastClaim());
    if (!(await operations.steersOpen())) {
      const claim = await claimOnHosts(this);
      if (claim) return (await import('./operations/hand-over.ts')).handOver(this, claim, command);
    }
    const named = 'hosts' in command && command.hosts.length > 0;
    return operations.steer(addressed(command, named ? ((await operations.current())?.steps ?? []) : []));
  }

  /** From the first host that answers in time. */
  async #lastClaim(): Promise<Claim | undefined> {
    const signal = AbortSignal.timeout(CLAIM_PATIENCE_MS);
    const servers = this.cluster.hosts.filter(isControlPlane);
    return (await firstAnswer(servers, (host) => this.read(host, 'readBookkeeping'), { signal }))?.value.claim;
  }

  /** The same on every machine. */
  get fileDigest(): string {
    return digestOf(portable(this.cluster));
  }

  async follow(onProgress: (progress: Progress) => void, options?: FollowOptions): Promise<Progress> {
    return (await this.connect()).follow(onProgress, options);
  }

  /** The audit trail as the control-plane hosts that answer hold it now. */
  trail(): Promise<Trail> {
    return Trail.of(this);
  }

  /** Newest first. */
  async history(filter?: HistoryFilter): Promise<OperationRecord[]> {
    return (await this.trail()).records(filter);
  }

  /** `heads` are those of an earlier check, which must still be in the trail. */
  async verifyHistory(heads?: string[]): Promise<Verification> {
    return (await this.trail()).verify(heads);
  }

  /** When the latest backup was taken, as far as the hosts that answer know. */
  lastBackup(): Promise<number | undefined> {
    return lastBackup(this);
  }

  /** Call it before handing anything out: it rejects if no host took the record. `details` must hold no secret. */
  async recordIssue(kind: IssuedKind, details: Record<string, string>, note: Note, found: Survey): Promise<string> {
    const hosts = membersOf(this.cluster, found).flatMap(({ node }) => (isControlPlane(node) ? [node] : []));
    const asked = { ...this.#signed(note), ...(await this.#origin()), kind, summary: [], details };
    return recordIssue(this, hosts, { ...asked, versionBefore: runningVersion(found.record) });
  }

  async close(): Promise<void> {
    const operations = await this.#operations?.catch(() => undefined);
    const hostReads = await this.#hostReads?.catch(() => undefined);
    await Promise.all([operations?.close(), hostReads?.close()]);
    await this.#pool.close();
  }

  /** A survey for an operation, which also needs Temporal. */
  async surveyUnclaimed(how: ProposalOptions): Promise<Survey> {
    const [found] = await Promise.all([this.survey(), this.connect()]);
    return this.unclaimed(found, how);
  }

  /** Refuses if an operation on another Temporal server holds the cluster, and does not rest. */
  async unclaimed(found: Survey, { takeOver }: ProposalOptions): Promise<Survey> {
    if (found.lastClaim) await (await this.connect()).endIfOvertaken(() => Promise.resolve(found.lastClaim));
    if (!takeOver) await this.#restingElsewhere(found.claim);
    return found;
  }

  async #restingElsewhere(claim: Claim | undefined): Promise<Progress | undefined> {
    if (!claim || claim.server === (await this.connect()).server) return undefined;
    const progress = await operationOnHosts(this, claim);
    if (progress?.state === 'parked' || progress?.state === 'waiting') return progress;
    throw heldBy(claim);
  }

  /** `detail` is what, beside the file, tells this request from another of its kind. */
  propose<R extends OperationParams>(
    kind: OperationKind,
    detail: unknown,
    { params: request, plan, invoked, ...draft }: Draft<R>,
    { takeOver = false, detach }: ApplyOptions,
  ): Proposal {
    const purpose = { ...this.#purpose(kind, detail), detach };
    let replaced: Progress | undefined;
    const { holder } = request.basis;
    const resting = () => this.#restingElsewhere(takeOver ? undefined : holder);
    const replaces = async () => (replaced = (await (await this.connect()).replaced(purpose)) ?? (await resting()));
    const start: Proposal['start'] = async ({ confirmation = 'program', handOver, ...given } = {}) => {
      const [operations, origin, other] = await Promise.all([this.connect(), this.#origin(), resting()]);
      const replacing = confirmation === 'prompt' ? replaced?.id : undefined;
      if (handOver && holder?.operation !== handOver.operation) throw heldBy(holder);
      const same = other?.kind === kind && holder?.request?.file === this.fileDigest;
      if (other?.state === 'waiting' && !handOver && !same && other.id !== replacing)
        throw heldWaiting(this.cluster.name, other);
      const note = this.#signed(given, operations);
      const shown = { summary: draft.summary, plan: plan && planToKeep(plan), versionBefore: request.basis.version };
      const audit: AuditRequest = {
        kind,
        ...note,
        confirmation,
        ...origin,
        ...shown,
        details: handOver ? { 'Carries on': handOver.operation } : {},
      };
      const cluster = withEncryptionDefault(request.cluster, request.basis.encrypted);
      const stored = invoked && { file: this.fileDigest, invoked, skipped: handOver?.skipped ?? [] };
      const input = {
        ...request,
        cluster,
        backoffMs: this.#options.backoffMs ?? 500,
        audit,
        stored,
        displaces: other?.id,
        handOver,
      };
      const started = await operations.start({ ...purpose, note, input, takeOver, replacing });
      return { ...started, superseded: started.superseded ?? other?.id };
    };
    return { ...draft, replaces, start };
  }

  /** A Temporal certificate vouches only for what goes `through` Temporal. */
  #signed({ actor = this.#options.actor, reason }: Note, through?: Operations): Note & { actor: Actor } {
    return { actor: actor ?? actorOf(this.#options.env, through?.certificate), reason: reasonOf(reason) };
  }

  async #origin(): Promise<Pick<AuditRequest, 'release' | 'source'>> {
    return { release: manifest.version, source: this.#file === undefined ? undefined : await sourceOf(this.#file) };
  }

  /** A damaged list of known clusters must not stop an operation. Whoever reads the list is told. */
  async remember(): Promise<void> {
    if (this.#file !== undefined)
      await remember(this.#options.env, this.cluster.name, this.#file).catch(() => undefined);
  }

  #purpose(kind: OperationKind, detail: unknown) {
    return {
      kind,
      intent: digestOf([this.cluster, detail]),
      portableIntent: digestOf([portable(this.cluster), detail]),
    };
  }

  /** To Temporal. It starts the embedded server if need be. */
  connect(): Promise<Operations> {
    if (this.#operations) return this.#operations;
    const operations = import('../activities/index.ts').then(({ createActivities }) =>
      connectOperations({
        cluster: this.cluster.name,
        env: this.#options.env,
        activities: createActivities(this.#deps),
        warn: this.#options.warn,
      }),
    );
    // The server may be there the next time.
    operations.catch(() => (this.#operations = undefined));
    return (this.#operations = operations);
  }
}

export async function openCluster(file: string, options: ClientOptions): Promise<ClusterClient> {
  return new ClusterClient({ ...(await loadCluster(file)), file: resolve(file) }, options);
}
