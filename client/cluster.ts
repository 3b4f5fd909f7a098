// One cluster file and everything that can be done with it. The command line is a thin layer over this.
import { join, resolve } from 'node:path';
import type { Host } from '../access/host.ts';
import { hostPool } from '../access/pool.ts';
import type { Read } from '../activities/runtime/contract.ts';
import type { ActivityDeps } from '../activities/runtime/run.ts';
import { recordedKeys } from '../activities/state/recorded-keys.ts';
import { recordIssue, Trail } from '../audit/history.ts';
import { actorOf, reasonOf, sourceOf } from '../audit/origin.ts';
import type {
  Actor,
  HistoryFilter,
  IssuedKind,
  Note,
  OperationRecord,
  Steering,
  Verification,
} from '../cluster/audit.ts';
import type { Env } from '../cluster/env.ts';
import type { StartTerms } from '../cluster/inputs.ts';
import type { Intent, PlanOptions } from '../cluster/intent.ts';
import type { Progress } from '../cluster/operation.ts';
import type { Plan } from '../cluster/plan.ts';
import type { Problem } from '../cluster/problem.ts';
import type { Claim } from '../cluster/records.ts';
import { type Contact, isControlPlane, type Site } from '../cluster/site.ts';
import type { Cluster } from '../cluster/spec.ts';
import type { Survey } from '../cluster/survey.ts';
import type { ScheduleStanding } from '../cluster/upkeep.ts';
import { loadCluster } from '../config/load.ts';
import { firstAnswer } from '../inspect/first-answer.ts';
import { claimOnHosts } from '../inspect/operation-on-hosts.ts';
import { runningSite, survey } from '../inspect/survey.ts';
import manifest from '../package.json' with { type: 'json' };
import { purposeOf } from '../planner/start.ts';
import { homeOf } from '../workers/home/home.ts';
import { hostReader } from '../workers/operator/reader.ts';
import { hasHistory, namesAServer, useServer } from '../workers/server/choose.ts';
import { remember } from './known.ts';
import type { FollowOptions } from './operations/follow.ts';
import type { Operations } from './operations/operations.ts';
import { addressed } from './operations/steering.ts';
import { type PlanningOptions, type Proposal, type ProposalOptions, propose } from './proposals.ts';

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
  batchSize?: number;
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
  /** Reaches any host over SSH, whatever its `via`. */
  readonly deps: ActivityDeps;
  readonly #pool;
  readonly #file?: string;
  readonly #layers?: string[];
  #operations?: Promise<Operations>;
  readonly #reader;

  constructor({ cluster, warnings, file, layers }: Loaded, options: ClientOptions) {
    const home = homeOf(options.env);
    this.cluster = cluster;
    this.warnings = warnings;
    this.env = options.env;
    this.#options = options;
    this.#file = file;
    this.#layers = layers;
    this.#pool = hostPool({ home, recorded: recordedKeys(cluster, home) });
    const host = options.hosts ?? ((contact: Contact) => this.#pool.host(contact));
    this.deps = { host, cache: join(home, 'downloads'), pollMs: options.pollMs ?? 300 };
    this.#reader = hostReader(this.deps, cluster.name, options.env);
    this.read = this.#reader.read;
  }

  /** Asking Temporal anything takes a second or more, as the server has to start. */
  get startsServer(): boolean {
    return !namesAServer(this.env);
  }

  survey(): Promise<Survey> {
    return survey(this.read, this.cluster);
  }

  site(found: Survey): Site {
    return runningSite(this.cluster, found);
  }

  propose(intent: Intent, how?: PlanningOptions): Promise<Proposal> {
    return propose(this, intent, how);
  }

  async proposeApply(options: PlanOptions, how?: PlanningOptions): Promise<Proposal & { plan: Plan }> {
    const { plan, ...proposal } = await this.propose({ command: 'apply', options }, how);
    if (!plan) throw new Error('An apply has a plan.');
    return { ...proposal, plan };
  }

  /** Resumes the open operation if it is this very request. */
  async resumeApply(
    options: PlanOptions,
    { detach, ...note }: ProposalOptions & Note = {},
  ): Promise<Progress | undefined> {
    if (!hasHistory(this.#options.env)) return undefined;
    const operations = await this.connect();
    const purpose = {
      ...purposeOf(this.cluster, { kind: 'apply', detail: options }),
      detach,
      note: this.#signed(note, operations),
    };
    await operations.endIfOvertaken(() => this.#lastClaim());
    const progress = await operations.resumable(purpose);
    return progress && (await operations.resume(purpose)) ? progress : undefined;
  }

  /** Gets ready to run this request while it is planned. Only for a program that exits when it is done. */
  warmUp(options: PlanOptions): void {
    // Whatever fails here fails again, and is told, when it is needed.
    this.connect()
      .then((operations) => operations.warm(purposeOf(this.cluster, { kind: 'apply', detail: options })))
      .catch(() => undefined);
  }

  /** The open operation, or else the latest. */
  async current(): Promise<Progress | undefined> {
    return hasHistory(this.#options.env) ? (await this.connect()).current() : undefined;
  }

  async schedules(): Promise<ScheduleStanding[] | undefined> {
    return this.cluster.schedules && hasHistory(this.env) ? (await this.connect()).schedules(this.cluster) : undefined;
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
      if (claim) return (await import('./hand-over.ts')).handOver(this, claim, command);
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

  /** Call it before handing anything out: it rejects if no host took the record. `details` must hold no secret. */
  async recordIssue(kind: IssuedKind, details: Record<string, string>, note: Note, found: Survey): Promise<string> {
    const { actor, reason, source } = await this.termsOf(note);
    return recordIssue(this, found, { kind, details, actor, reason, source, release: manifest.version });
  }

  async close(): Promise<void> {
    const operations = await this.#operations?.catch(() => undefined);
    await Promise.all([operations?.close(), this.#reader.close()]);
    await this.#pool.close();
  }

  /** A Temporal certificate vouches only for what goes `through` Temporal. */
  #signed({ actor = this.#options.actor, reason }: Note, through?: Operations): Note & { actor: Actor } {
    return { actor: actor ?? actorOf(this.#options.env, through?.certificate), reason: reasonOf(reason) };
  }

  async termsOf(note: Note, through?: Operations): Promise<StartTerms> {
    const { backoffMs, batchSize } = this.#options;
    const source = this.#file === undefined ? undefined : await sourceOf(this.#file, this.#layers);
    return { ...this.#signed(note, through), source, backoffMs, batchSize };
  }

  /** A damaged list of known clusters must not stop an operation. Whoever reads the list is told. */
  async remember(): Promise<void> {
    if (this.#file !== undefined)
      await remember(this.#options.env, this.cluster.name, this.#file).catch(() => undefined);
  }

  /** To Temporal. It starts the embedded server if need be. */
  connect(): Promise<Operations> {
    // The server may be there the next time.
    return (this.#operations ??= this.#connect().catch((error: unknown) => {
      this.#operations = undefined;
      throw error;
    }));
  }

  /** Temporal's SDK is loaded only now, while the server starts. */
  async #connect(): Promise<Operations> {
    const { env, warn } = this.#options;
    const load = () =>
      Promise.all([
        import('./operations/operations.ts'),
        import('../activities/index.ts'),
        import('../workers/operator/alerts.ts'),
        import('../workers/operator/executor.ts'),
      ]);
    const server = await useServer(env, load);
    if (server.warning) warn?.(server.warning);
    const [{ Operations }, { createActivities }, { alertActivities }] = await load();
    return Operations.connect(server, {
      cluster: this.cluster.name,
      home: homeOf(env),
      activities: { ...createActivities(this.deps), ...alertActivities },
    });
  }
}

export async function openCluster(file: string, options: ClientOptions): Promise<ClusterClient> {
  return new ClusterClient({ ...(await loadCluster(file)), file: resolve(file) }, options);
}
