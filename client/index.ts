// The package's one export. Whatever is named here has been released, and must keep working.
import type { HistoryFilter, OperationRecord, Steering, Verification } from '../cluster/audit.ts';
import type { PlanOptions } from '../cluster/intent.ts';
import type { Progress } from '../cluster/operation.ts';
import type { Plan } from '../cluster/plan.ts';
import type { Diagnostic } from '../config/diagnostic.ts';
import { type CertificateReport, checkCertificates } from '../inspect/certificates.ts';
import { type Status, statusOf } from '../inspect/status.ts';
import { type ApplyOptions, openCluster as openClient, type Proposal, type ProposalOptions } from './cluster.ts';
import { type PersonalKubeconfig, personalKubeconfig } from './kubeconfig.ts';
import type { FollowOptions } from './operations/follow.ts';

export { InvalidFile } from '../config/diagnostic.ts';
export type { Step } from '../cluster/operation.ts';
export { Failure, type Problem } from '../cluster/problem.ts';
export type { CertificateReport, Diagnostic, HistoryFilter, OperationRecord, PersonalKubeconfig, Plan };
export type { Progress, Proposal, Status, Steering, Verification };

export interface OpenOptions {
  /** Where `SLIPWAY_HOME` and the `TEMPORAL_*` settings are read. Default: `process.env`. */
  env?: Record<string, string | undefined>;
}

/** One cluster file, as it was when opened. */
export interface Cluster {
  readonly name: string;
  /** About the file. */
  readonly warnings: readonly Diagnostic[];

  /** Whatever does not answer is reported as unknown, so this works in any outage. */
  status(): Promise<Status>;
  certificates(): Promise<CertificateReport>;
  /** What `proposeApply` would propose. It reads only, and needs no Temporal server. */
  plan(options?: Partial<PlanOptions>): Promise<Plan>;
  /** Newest first. It is read from the hosts. */
  history(filter?: HistoryFilter): Promise<OperationRecord[]>;
  /** `heads` are those of an earlier verification, which the trail must still hold. */
  verifyHistory(heads?: string[]): Promise<Verification>;
  /** A personal admin kubeconfig that is valid for so many seconds. */
  kubeconfig(request: { user: string; seconds: number; reason?: string }): Promise<PersonalKubeconfig>;

  /** If this very request is open already, its `start` resumes it. */
  proposeApply(options?: Partial<PlanOptions> & ApplyOptions): Promise<Proposal & { plan: Plan }>;
  /** `host` is an address or a node name. */
  proposeRemove(host: string, options?: ProposalOptions): Promise<Proposal>;
  proposeReset(options?: ProposalOptions): Promise<Proposal>;
  proposeRenewal(options?: ProposalOptions): Promise<Proposal>;

  /** The open operation, or else the latest. */
  current(): Promise<Progress | undefined>;
  /** If nothing is running the operation, this takes effect at the next `follow`. */
  steer(command: Steering): Promise<void>;
  /** Runs the operation in this process, or watches a detached one, until it ends, parks or waits. On abort it stays open. */
  follow(
    onProgress?: (progress: Progress) => void,
    options?: Pick<FollowOptions, 'signal' | 'waitForWindow' | 'onlyWatch'>,
  ): Promise<Progress>;

  /** Ends the connections, and the embedded Temporal server if nothing else uses it. */
  close(): Promise<void>;
}

function scopeOf(options: Partial<PlanOptions> = {}): PlanOptions {
  const { limit = [], phases = [], skipPhases = [], ignorePreflightErrors = [] } = options;
  return { limit, phases, skipPhases, ignorePreflightErrors };
}

/** Reads the file, and connects to nothing yet. Rejects with `InvalidFile`. */
export async function openCluster(file: string, { env = process.env }: OpenOptions = {}): Promise<Cluster> {
  const client = await openClient(file, { env });
  return {
    name: client.cluster.name,
    warnings: client.warnings,
    status: () => statusOf(client),
    certificates: () => checkCertificates(client),
    plan: async (options) => (await client.proposeApply(scopeOf(options), { readOnly: true })).plan,
    history: (filter) => client.history(filter),
    verifyHistory: (heads) => client.verifyHistory(heads),
    kubeconfig: (request) => personalKubeconfig(client, request),
    proposeApply: (options) =>
      client.proposeApply(scopeOf(options), { takeOver: options?.takeOver, detach: options?.detach }),
    proposeRemove: (host, options) => client.proposeRemove(host, options),
    proposeReset: (options) => client.proposeReset(options),
    proposeRenewal: (options) => client.proposeRenewal(options),
    current: () => client.current(),
    steer: (command) => client.steer(command),
    follow: (onProgress = () => undefined, options) => client.follow(onProgress, options),
    close: () => client.close(),
  };
}
