// The package's one export. Whatever is named here has been released, and must keep working.
import {
  type BackupVerdict,
  listBackups,
  storeBackup,
  type StoredBackup,
  verifyBackup,
} from '../activities/backup/stored.ts';
import { type BackupOptions, type BackupReport, takeBackup } from '../activities/backup/take.ts';
import type { HistoryFilter, OperationRecord, Steering, Verification } from '../cluster/audit.ts';
import type { IssuedKubeconfig } from '../cluster/grants.ts';
import type { Intent, PlanOptions } from '../cluster/intent.ts';
import type { Progress } from '../cluster/operation.ts';
import type { Plan } from '../cluster/plan.ts';
import type { Problem } from '../cluster/problem.ts';
import type { BootstrapToken, TokenRequest } from '../cluster/tokens.ts';
import type { Diagnostic } from '../config/diagnostic.ts';
import { type Acceptance, checkCluster } from '../inspect/acceptance.ts';
import { type CertificateReport, checkCertificates } from '../inspect/certificates.ts';
import { describe } from '../inspect/describe/describe.ts';
import type { Description } from '../inspect/describe/description.ts';
import { subjectOf } from '../inspect/describe/kinds.ts';
import { type Status, statusOf } from '../inspect/status.ts';
import { homeOf } from '../workers/home/home.ts';
import { type ArtifactScope, bundleArtifacts, listArtifacts, type Needed } from './artifacts.ts';
import { bugReportOf } from './bug-report.ts';
import { openCluster as openClient } from './cluster.ts';
import { type Pins, pinsOf } from './host-keys.ts';
import {
  hostWorkerBundle,
  type HostWorkerOutcome,
  installHostWorkers,
  type InstallOptions,
  uninstallHostWorkers,
} from './host-workers.ts';
import { caBundle, type KubeconfigRequest, type PersonalKubeconfig, personalKubeconfig } from './kubeconfig.ts';
import type { FollowOptions } from './operations/follow.ts';
import type { Proposal, ProposalOptions } from './proposals.ts';
import { listKubeconfigs, type Revocation, revokeKubeconfigs } from './revocation.ts';
import type { OpenOptions } from './standalone.ts';
import { createToken, deleteTokens, listTokens, verifyToken } from './tokens.ts';

export { InvalidFile } from '../config/diagnostic.ts';
export type { Step } from '../cluster/operation.ts';
export { Failure, type Problem } from '../cluster/problem.ts';
export type { CertificateReport, Diagnostic, HistoryFilter, OperationRecord, PersonalKubeconfig, Plan };
export type { BackupReport, Description, Intent, Progress, Proposal, Status, Steering, Verification };
export type { IssuedKubeconfig, KubeconfigRequest, Revocation };
export type { BackupVerdict, StoredBackup };
export * from './fleet/public.ts';
export * from './standalone.ts';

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
  /** A personal kubeconfig that is valid for so many seconds. */
  kubeconfig(request: KubeconfigRequest): Promise<PersonalKubeconfig>;
  kubeconfigs: {
    list(): Promise<IssuedKubeconfig[]>;
    revoke(userOrId: string, reason?: string): Promise<Revocation>;
  };
  /** The CAs that a client outside the cluster must trust, in PEM. */
  caBundle(): Promise<string>;
  /** The JSON Lines that `verifyExport` checks. */
  exportHistory(filter?: HistoryFilter): Promise<string>;
  backup(options: BackupOptions): Promise<BackupReport>;
  /** In the store that the file's `backups` names. `backup` is `latest` or a name. */
  backups: {
    take(options?: { reason?: string }): Promise<BackupReport & { deleted: string[] }>;
    list(): Promise<StoredBackup[]>;
    verify(backup: string, keyFile?: string): Promise<BackupVerdict>;
  };
  /** An acceptance test on these nodes, or on a sample. */
  check(nodes?: string[]): Promise<Acceptance>;
  describe(kind: string, name: string, namespace?: string): Promise<Description>;
  /** `archive` is a .tar.gz with secrets removed, and `gaps` says what it lacks. */
  bugReport(): Promise<{ status: Status; archive: Uint8Array; gaps: string[] }>;
  hostKeys(): Promise<Pins>;
  tokens: {
    create(
      request?: TokenRequest & { token?: string; reason?: string },
    ): Promise<BootstrapToken & { joinCommand: string }>;
    list(): Promise<{ tokens: BootstrapToken[]; warnings: Problem[] }>;
    delete(ids: string[], reason?: string): Promise<{ deleted: string[]; unknown: string[]; warnings: Problem[] }>;
    verify(token: string): Promise<{ id: string; ok: boolean; problems: Problem[] }>;
  };
  hostWorkers: {
    install(hosts?: string[], options?: InstallOptions): Promise<HostWorkerOutcome[]>;
    uninstall(hosts: string[]): Promise<HostWorkerOutcome[]>;
    /** `content` is the script, which holds the host's keys. */
    bundle(host: string, options: InstallOptions & { url: string; folder: string }): Promise<{ content: string }>;
  };
  artifacts: {
    list(scope: ArtifactScope): Needed[];
    bundle(path: string, scope: ArtifactScope): Promise<{ sha256: string }>;
  };

  /** If this very request is open already, its `start` resumes it. */
  proposeApply(options?: Partial<PlanOptions> & ProposalOptions): Promise<Proposal & { plan: Plan }>;
  /** `host` is an address or a node name. */
  proposeRemove(host: string, options?: ProposalOptions): Promise<Proposal>;
  proposeReset(options?: ProposalOptions): Promise<Proposal>;
  proposeRenewal(options?: ProposalOptions): Promise<Proposal>;

  /** Any operation, `rotate`, `maintain` and `restore` among them. */
  propose(intent: Intent, options?: ProposalOptions): Promise<Proposal>;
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
  const { limit = [], phases = [], skipPhases = [], ignorePreflightErrors = [], caFrom } = options;
  return { limit, phases, skipPhases, ignorePreflightErrors, caFrom };
}

/** Reads the file, and connects to nothing yet. Rejects with `InvalidFile`. */
export async function openCluster(file: string, { env = process.env }: OpenOptions = {}): Promise<Cluster> {
  const client = await openClient(file, { env });
  const propose: Cluster['propose'] = (intent, { takeOver, detach } = {}) =>
    client.propose(intent, { takeOver, detach });
  return {
    name: client.cluster.name,
    warnings: client.warnings,
    status: () => statusOf(client),
    certificates: () => checkCertificates(client),
    plan: async (options) => (await client.proposeApply(scopeOf(options), { readOnly: true })).plan,
    history: (filter) => client.history(filter),
    verifyHistory: (heads) => client.verifyHistory(heads),
    kubeconfig: (request) => personalKubeconfig(client, request),
    kubeconfigs: {
      list: () => listKubeconfigs(client),
      revoke: (word, reason) => revokeKubeconfigs(client, word, { reason }),
    },
    caBundle: () => caBundle(client),
    proposeApply: (options) =>
      client.proposeApply(scopeOf(options), { takeOver: options?.takeOver, detach: options?.detach }),
    proposeRemove: (host, options) => propose({ command: 'remove', host }, options),
    proposeReset: (options) => propose({ command: 'reset' }, options),
    proposeRenewal: (options) => propose({ command: 'renew' }, options),
    propose,
    exportHistory: async (filter) => (await client.trail()).export(filter),
    backup: (options) => takeBackup(client, options),
    backups: {
      take: (options) => storeBackup(client, client.deps.cache, options),
      list: () => listBackups(client.cluster),
      verify: (backup, keyFile) => verifyBackup(client.cluster, backup, client.deps.cache, keyFile),
    },
    check: (nodes = []) => checkCluster(client, nodes, (work) => work),
    describe: (kind, name, namespace) => describe(client, subjectOf([kind, name], namespace)),
    bugReport: () => bugReportOf(client, file),
    hostKeys: () => pinsOf(client.cluster, client.deps, homeOf(env)),
    tokens: {
      create: (request = {}) => createToken(client, request),
      list: () => listTokens(client),
      delete: (ids, reason) => deleteTokens(client, ids, { reason }),
      verify: (token) => verifyToken(client, token),
    },
    hostWorkers: {
      install: (hosts = [], options) => installHostWorkers(client, hosts, options),
      uninstall: (hosts) => uninstallHostWorkers(client, hosts),
      bundle: (host, options) => hostWorkerBundle(client, host, options),
    },
    artifacts: {
      list: (scope) => listArtifacts(client.cluster, scope),
      bundle: (path, scope) =>
        bundleArtifacts(client.cluster, scope, { path, cache: client.deps.cache, progress: () => undefined }),
    },
    current: () => client.current(),
    steer: (command) => client.steer(command),
    follow: (onProgress = () => undefined, options) => client.follow(onProgress, options),
    close: () => client.close(),
  };
}
