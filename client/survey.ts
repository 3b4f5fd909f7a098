// Looks at the hosts, etcd and the API. It changes nothing and needs no Temporal.
import pLimit from 'p-limit';
import type { Read } from '../activities/contract.ts';
import { hostProblems } from '../cluster/gates/ownership.ts';
import type { Basis } from '../cluster/plan.ts';
import { Failure } from '../cluster/problem.ts';
import { newestRecord, openClaim, runningVersion } from '../cluster/records.ts';
import { isControlPlane, type Site, siteOf } from '../cluster/site.ts';
import type { Cluster, HostSpec } from '../cluster/spec.ts';
import { identified, type Sighting, type Survey } from '../cluster/survey.ts';

const HOSTS_AT_ONCE = 32;
/** A reused worker may be ahead of the control plane, but hardly of the clock. One that lies must not use up the epochs. */
const EPOCHS_AHEAD = 100_000;

export function eachHost<H, T>(hosts: H[], look: (host: H) => Promise<T>): Promise<T[]> {
  return pLimit(HOSTS_AT_ONCE).map(hosts, look);
}

async function sight(read: Read, site: Site, spec: HostSpec): Promise<Sighting> {
  try {
    return { spec, seen: await read(spec, 'observe', site), problems: [], refused: false };
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    return { spec, problems: error.problems, refused: error.kind === 'refused' };
  }
}

/** The first answer of any of these hosts, asked in turn. */
async function firstAnswer<T>(
  hosts: HostSpec[],
  ask: (host: HostSpec) => Promise<T>,
): Promise<{ host: HostSpec; value: T } | undefined> {
  for (const host of hosts) {
    const answer = await ask(host).then(
      (value) => ({ host, value }),
      () => undefined,
    );
    if (answer) return answer;
  }
  return undefined;
}

/** The cluster as it runs, whatever the file wants of it. */
export function runningSite(cluster: Cluster, { record }: Pick<Survey, 'record'>): Site {
  return { ...siteOf(cluster, record?.applied), ca: record?.ca };
}

export async function survey(read: Read, cluster: Cluster): Promise<Survey> {
  const hosts = await eachHost(cluster.hosts, (spec) => sight(read, siteOf(cluster), spec));
  const books = hosts.flatMap(({ spec, seen }) => (seen && isControlPlane(spec) ? [{ spec, ...seen }] : []));
  const ours = books.filter((book) => (book.cluster?.name ?? cluster.name) === cluster.name);
  const record = newestRecord(ours.map((book) => book.cluster));
  const claim = openClaim(ours.map((book) => book.claim));
  if (record?.ca === undefined) return { hosts, record, claim };

  const site = runningSite(cluster, { record });
  const servers = ours.filter((book) => book.record?.cluster.id === record.id).map(({ spec }) => spec);
  const [etcd, api] = await Promise.all([
    firstAnswer(servers, (host) => read(host, 'observeEtcd', site)),
    firstAnswer(servers, (host) => read(host, 'listNodes', site)),
  ]);
  return { hosts, record, claim, etcd: etcd?.value, nodes: api?.value, server: api?.host.address };
}

export function basisOf({ hosts }: Survey, known: Basis['hosts'], ailing: string[] = []): Basis {
  const keepers = new Set(known.filter(({ node }) => isControlPlane(node)).map(({ node }) => node.address));
  const records = hosts.filter(({ spec }) => keepers.has(spec.address)).map(({ seen }) => seen?.cluster);
  const highest = (some: Sighting[]) => some.reduce((most, { seen }) => Math.max(most, Number(seen?.epoch) || 0), 0);
  const honest = Math.max(highest(hosts.filter(({ spec }) => isControlPlane(spec))), Date.now() / 1000);
  const epoch = Math.floor(Math.min(highest(hosts), honest + EPOCHS_AHEAD));
  const record = newestRecord(records);
  return { revision: record?.revision, version: runningVersion(record), epoch, hosts: known, ailing };
}

/** The hosts that answered and are this cluster's, for an operation that joins none. */
export function membersOf(cluster: Cluster, { hosts, record }: Survey): Basis['hosts'] {
  return hosts.flatMap(({ spec, seen }) => {
    const member = record?.members.find(({ address }) => address === spec.address);
    if (!seen || !(seen.record ?? seen.cluster ?? member)) return [];
    // The file's edits to a name or a role are for `apply` to refuse; here the host is taken as it joined.
    const joined = {
      ...spec,
      name: seen.record?.name ?? member?.name,
      role: seen.record?.role ?? member?.role ?? spec.role,
    };
    if (hostProblems(joined, seen, { id: record?.id, name: cluster.name }, member).length > 0) return [];
    try {
      return [identified(joined, seen, member)];
    } catch (error) {
      if (error instanceof Failure) return [];
      throw error;
    }
  });
}
