// Every known cluster at a glance. One that cannot be read is reported, and hides no other.
import { isOpen } from '../cluster/operation.ts';
import { Failure, type Problem, refusal } from '../cluster/problem.ts';
import { type CertificateReport, checkCertificates } from '../inspect/certificates.ts';
import type { Overview } from '../inspect/overview.ts';
import { statusOf } from '../inspect/status.ts';
import { troublesOf } from '../inspect/troubles.ts';
import { type ClientOptions, type ClusterClient, openCluster } from './cluster.ts';
import type { KnownCluster } from './known.ts';
import { problemsOf } from './problems.ts';

/** Refuses a file that has come to describe another cluster, so that nothing is done under the wrong name. */
export async function openKnown({ name, file }: KnownCluster, options: ClientOptions): Promise<ClusterClient> {
  const remedy = `Apply the cluster's present file, or take it off the list with \`slipway status --forget ${name}\`.`;
  const client = await openCluster(file, options).catch((error: unknown) => {
    throw new Failure('refused', ...problemsOf(error).map((each) => ({ ...each, remedy: `${each.remedy} ${remedy}` })));
  });
  if (client.cluster.name === name) return client;
  await client.close();
  const reason = `${file} now describes cluster ${client.cluster.name}, not ${name}.`;
  throw refusal('OtherCluster', reason, remedy);
}

export function unknownOverview({ name, file }: KnownCluster, error: unknown): Overview {
  return { cluster: name, file, checkedAt: Date.now(), health: 'unknown', hosts: [], problems: problemsOf(error) };
}

function firstExpiry({ hosts }: CertificateReport): Overview['certificates'] {
  const times = hosts.flatMap(({ certificates }) => certificates.map(({ expiresAt }) => expiresAt));
  const known = times.filter((time) => time !== undefined);
  const complete = known.length === times.length && hosts.every(({ problems }) => problems.length === 0);
  return known.length > 0 ? { expiresAt: known.reduce((a, b) => Math.min(a, b)), complete } : undefined;
}

/** Surveys the hosts once. */
export async function overviewOf(client: ClusterClient, file: string): Promise<Overview> {
  const found = client.survey();
  const { cluster } = client;
  const status = await statusOf(client, found);
  const { operation, claim, version, upgrade, etcd } = status;
  const exists = version !== undefined;
  const wide = status.findings.filter(({ host, severity }) => host === undefined && severity === 'error');
  const problems: Problem[] = [...status.warnings, ...wide.map(({ severity, symptoms, ...problem }) => problem)];
  if (claim && !status.elsewhere) {
    const reason = `Operation ${claim.operation} of ${claim.actor} holds the cluster.`;
    problems.push({ name: 'Held', reason, remedy: 'It is not open on this Temporal server.' });
  }
  const open = operation && isOpen(operation.state) ? operation : undefined;
  return {
    cluster: cluster.name,
    file,
    checkedAt: Date.now(),
    health: status.health,
    elsewhere: status.elsewhere && operation,
    version,
    upgradingTo: upgrade?.to,
    trial: status.trial,
    hosts: status.hosts.map((host) => ({
      address: host.address,
      name: host.name,
      role: host.role,
      version: host.node?.version,
      ready: host.node?.ready ?? false,
      troubles: troublesOf(host, status),
    })),
    etcd,
    certificates: exists ? firstExpiry(await checkCertificates(client, found)) : undefined,
    lastBackup: status.lastBackup,
    backupOverdue: status.findings.some(({ name }) => name === 'BackupOverdue') || undefined,
    schedules: await client.schedules().catch(() => undefined),
    operation: open && {
      id: open.id,
      kind: open.kind,
      state: open.state,
      actor: open.actor,
      startedAt: open.startedAt,
    },
    problems,
  };
}

export async function overviews(clusters: KnownCluster[], options: ClientOptions): Promise<Overview[]> {
  const look = async (known: KnownCluster) => {
    const client = await openKnown(known, options);
    return overviewOf(client, known.file).finally(() => client.close());
  };
  return Promise.all(clusters.map((known) => look(known).catch((error: unknown) => unknownOverview(known, error))));
}
