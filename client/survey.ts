// Looks at the hosts, etcd and the API. It changes nothing and needs no Temporal.
import pLimit from 'p-limit';
import type { Read } from '../activities/contract.ts';
import { isEncrypted } from '../cluster/encryption.ts';
import type { Membership } from '../cluster/etcd.ts';
import { hostProblems } from '../cluster/gates/ownership.ts';
import { addressesOf, rangesOf } from '../cluster/net.ts';
import type { Basis } from '../cluster/plan.ts';
import { Failure } from '../cluster/problem.ts';
import { newestRecord, openClaim, runningVersion } from '../cluster/records.ts';
import { isControlPlane, recordedSite, siteOf, type Site } from '../cluster/site.ts';
import type { Cluster, HostSpec } from '../cluster/spec.ts';
import { identified, type Sighting, type Survey } from '../cluster/survey.ts';
import { firstAnswer } from './first-answer.ts';

const HOSTS_AT_ONCE = 32;
/** An API server without etcd holds a request until its deadline, so it is not waited for much longer than etcd was. */
const API_WITHOUT_ETCD_MS = 3_000;
/** A reused worker may be ahead of the control plane, but hardly of the clock. One that lies must not use up the epochs. */
const EPOCHS_AHEAD = 100_000;

const serves = (membership: Membership) => membership.some(({ healthy, learner }) => healthy && !learner);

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

/** The cluster as it runs, whatever the file wants of it. */
export function runningSite(cluster: Cluster, { record }: Pick<Survey, 'record'>): Site {
  return recordedSite(cluster, record, record?.applied);
}

export async function survey(read: Read, cluster: Cluster): Promise<Survey> {
  const site = siteOf(cluster);
  const look = (specs: HostSpec[]) => eachHost(specs, (spec) => sight(read, site, spec));
  // etcd and the API are asked as soon as the control plane has answered, however long the workers take.
  const [found, workers] = await Promise.all([
    look(site.controlPlane).then((hosts) => consult(read, cluster, hosts)),
    look(cluster.hosts.filter((spec) => !isControlPlane(spec))),
  ]);
  const sightings = new Map([...found.hosts, ...workers].map((sighting) => [sighting.spec, sighting]));
  return { ...found, hosts: cluster.hosts.flatMap((spec) => sightings.get(spec) ?? []) };
}

/** What these control-plane hosts know of the cluster. */
async function consult(read: Read, cluster: Cluster, hosts: Sighting[]): Promise<Survey> {
  const books = hosts.flatMap(({ spec, seen }) => (seen ? [{ spec, ...seen }] : []));
  const ours = books.filter((book) => (book.cluster?.name ?? cluster.name) === cluster.name);
  const record = newestRecord(ours.map((book) => book.cluster));
  const claim = openClaim(ours.map((book) => book.claim));
  if (record?.ca === undefined) return { hosts, record, claim };

  const site = runningSite(cluster, { record });
  const servers = ours.filter((book) => book.record?.cluster.id === record.id).map(({ spec }) => spec);
  const hopeless = new AbortController();
  const listing = firstAnswer(servers, (host) => read(host, 'listNodes', site), { signal: hopeless.signal });
  // A host that is cut off sees no healthy member where the others see a quorum.
  const etcd = await firstAnswer(servers, (host) => read(host, 'observeEtcd', site), { good: serves });
  const timer = etcd && serves(etcd.value) ? undefined : setTimeout(() => hopeless.abort(), API_WITHOUT_ETCD_MS);
  const api = await listing;
  clearTimeout(timer);
  return { hosts, record, claim, etcd: etcd?.value, nodes: api?.value, server: api?.host.address };
}

/** Also of members and Nodes that the file does not list. */
export function hostRangesOf({ hosts, record, nodes = [] }: Survey): string[] {
  const listed = [...hosts.map(({ spec }) => spec), ...(record?.members ?? [])].flatMap(addressesOf);
  return rangesOf([...listed, ...nodes.flatMap(({ addresses }) => addresses)]);
}

export function basisOf(survey: Survey, known: Basis['hosts'], ailing: string[] = []): Basis {
  const { hosts } = survey;
  const keepers = new Set(known.filter(({ node }) => isControlPlane(node)).map(({ node }) => node.address));
  const records = hosts.filter(({ spec }) => keepers.has(spec.address)).map(({ seen }) => seen?.cluster);
  const highest = (some: Sighting[]) => some.reduce((most, { seen }) => Math.max(most, Number(seen?.epoch) || 0), 0);
  const honest = Math.max(highest(hosts.filter(({ spec }) => isControlPlane(spec))), Date.now() / 1000);
  const epoch = Math.floor(Math.min(highest(hosts), honest + EPOCHS_AHEAD));
  const record = newestRecord(records);
  return {
    revision: record?.revision,
    version: runningVersion(record),
    epoch,
    hosts: known,
    ailing,
    encrypted: isEncrypted(survey.record),
    hostRanges: hostRangesOf(survey),
  };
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
