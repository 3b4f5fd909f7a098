// Looks at the hosts, etcd and the API. It changes nothing and needs no Temporal.
import pLimit from 'p-limit';
import type { Read } from '../activities/runtime/contract.ts';
import { isEncrypted } from '../cluster/encryption.ts';
import type { Membership } from '../cluster/etcd.ts';
import { afterMoves, type Move, movesIn, newMoves } from '../cluster/move.ts';
import { addressesOf, KUBELET_PORT, rangesOf } from '../cluster/net.ts';
import type { PlanBasis } from '../cluster/plan.ts';
import { Failure } from '../cluster/problem.ts';
import { lastClaim, newestRecord, openClaim, runningVersion } from '../cluster/records.ts';
import { isControlPlane, recordedSite, type Site, siteOf } from '../cluster/site.ts';
import type { Cluster, HostSpec } from '../cluster/spec.ts';
import { etcdMemberAt, type HostObservation, type Survey } from '../cluster/survey.ts';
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

async function observeHost(read: Read, site: Site, spec: HostSpec): Promise<HostObservation> {
  try {
    return { spec, seen: await read(spec, 'observe', site), problems: [], refused: false };
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    const refused = error.kind === 'refused';
    return { spec, problems: error.problems.map((each) => (refused ? each : { ...each, unknown: true })), refused };
  }
}

/** The cluster as it runs, whatever the file wants of it. */
export function runningSite(cluster: Cluster, { record }: Pick<Survey, 'record'>): Site {
  return recordedSite(cluster, record, record?.applied);
}

export async function survey(read: Read, cluster: Cluster): Promise<Survey> {
  const site = siteOf(cluster);
  const look = (specs: HostSpec[]) => eachHost(specs, (spec) => observeHost(read, site, spec));
  // etcd and the API are asked as soon as the control plane has answered, however long the workers take.
  const [found, workers] = await Promise.all([
    look(site.controlPlane).then((hosts) => consult(read, cluster, hosts)),
    look(cluster.hosts.filter((spec) => !isControlPlane(spec))),
  ]);
  // A learner that has started since its host was read would seem to have lost its data.
  const starters = found.hosts.filter(({ spec, seen }) => {
    const member = etcdMemberAt(found.etcd, spec.address);
    return seen?.etcdData === false && member?.learner && member.name;
  });
  const again = await look(starters.map(({ spec }) => spec));
  const observations = new Map([...found.hosts, ...workers, ...again].map((observed) => [observed.spec, observed]));
  const whole = { ...found, hosts: cluster.hosts.flatMap((spec) => observations.get(spec) ?? []) };
  const moves = await Promise.all(
    newMoves(whole).map(async (move) => ((await isClone(read, whole, move)) ? [] : [move])),
  );
  return afterMoves(whole, moves.flat());
}

/** Another machine still runs the member's kubelet at its former address. */
async function isClone(read: Read, { hosts }: Survey, { from, to }: Move): Promise<boolean> {
  const host = hosts.find(({ spec }) => spec.address === to);
  if (!host || host.seen?.facts.network?.addresses.includes(from)) return false;
  return (await read(host.spec, 'openPorts', from, [KUBELET_PORT])).length > 0;
}

/** What these control-plane hosts know of the cluster. */
async function consult(read: Read, cluster: Cluster, hosts: HostObservation[]): Promise<Survey> {
  const books = hosts.flatMap(({ spec, seen }) => (seen ? [{ spec, ...seen }] : []));
  const ours = books.filter((book) => (book.cluster?.name ?? cluster.name) === cluster.name);
  const record = newestRecord(ours.map((book) => book.cluster));
  const claims = ours.map((book) => book.claim);
  const known = { hosts, record, claim: openClaim(claims), lastClaim: lastClaim(claims) };
  if (record?.ca === undefined) return known;

  const site = runningSite(cluster, { record });
  const servers = ours.filter((book) => book.record?.cluster.id === record.id).map(({ spec }) => spec);
  const hopeless = new AbortController();
  const listing = firstAnswer(servers, (host) => read(host, 'listNodes', site), { signal: hopeless.signal });
  // A host that is cut off sees no healthy member where the others see a quorum.
  const askEtcd = (patient: boolean) =>
    firstAnswer(servers, (host) => read(host, 'observeEtcd', site, patient), { good: serves });
  const hasty = await askEtcd(false);
  // A member that missed the usual deadline, on a host that answers, may only be slow.
  const doubted = hasty?.value.some(
    (member) => !member.healthy && (member.external ?? servers.some(({ address }) => etcdMemberAt([member], address))),
  );
  const etcd = (doubted ?? true) ? await askEtcd(true) : hasty;
  const timer = etcd && serves(etcd.value) ? undefined : setTimeout(() => hopeless.abort(), API_WITHOUT_ETCD_MS);
  const api = await listing;
  clearTimeout(timer);
  return { ...known, etcd: etcd?.value, nodes: api?.value, server: api?.host.address };
}

/** Also of members and Nodes that the file does not list. */
export function hostRangesOf({ hosts, record, nodes = [] }: Survey): string[] {
  const listed = [...hosts.map(({ spec }) => spec), ...(record?.members ?? [])].flatMap(addressesOf);
  return rangesOf([...listed, ...nodes.flatMap(({ addresses }) => addresses)]);
}

export function firewalledOf({ hosts }: Survey): string[] {
  const shut = ({ spec, seen }: HostObservation) => spec.prepare && seen?.facts.firewalled && !seen.record?.joined;
  return hosts.filter((host) => isControlPlane(host.spec) && shut(host)).map(({ spec }) => spec.address);
}

export function basisOf(survey: Survey, known: PlanBasis['hosts'], unhealthy: string[] = []): PlanBasis {
  const { hosts } = survey;
  const keepers = new Set(known.filter(({ node }) => isControlPlane(node)).map(({ node }) => node.address));
  const records = hosts.filter(({ spec }) => keepers.has(spec.address)).map(({ seen }) => seen?.cluster);
  const highest = (some: HostObservation[]) =>
    some.reduce((most, { seen }) => Math.max(most, Number(seen?.epoch) || 0), 0);
  const honest = Math.max(highest(hosts.filter(({ spec }) => isControlPlane(spec))), Date.now() / 1000);
  const epoch = Math.floor(Math.min(highest(hosts), honest + EPOCHS_AHEAD));
  const record = newestRecord(records);
  return {
    revision: record?.revision,
    version: runningVersion(record),
    epoch,
    hosts: known,
    unhealthy,
    encrypted: isEncrypted(survey.record),
    hostRanges: hostRangesOf(survey),
    firewalled: firewalledOf(survey),
    holder: survey.claim,
    moves: movesIn(survey.record),
  };
}
