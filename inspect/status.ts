// How a cluster stands. Whatever does not answer is reported as unknown, so this works in any outage.
import type { ClusterReader } from '../activities/runtime/contract.ts';
import { lastBackupOf } from '../audit/history.ts';
import { alarmsOf, type EtcdAlarm } from '../cluster/etcd.ts';
import type { Disk } from '../cluster/facts.ts';
import { hostProblems } from '../cluster/gates/ownership.ts';
import { membersOf } from '../cluster/members.ts';
import { isOpen, type Progress } from '../cluster/operation.ts';
import { Failure, messageOf, type Problem } from '../cluster/problem.ts';
import type { Canary, Claim, ClusterRecord, Trial, Upgrade } from '../cluster/records.ts';
import type { Rotation } from '../cluster/rotation.ts';
import { isControlPlane, type Site } from '../cluster/site.ts';
import type { Node, Role } from '../cluster/spec.ts';
import { etcdMemberAt, type HostObservation, type LiveNode, type Survey } from '../cluster/survey.ts';
import { diagnose } from './diagnosis/diagnose.ts';
import { type EtcdState, etcdStateOf } from './diagnosis/etcd.ts';
import type { ClusterState, ComponentHealth, Examination, ExaminedHost, Finding } from './diagnosis/examination.ts';
import { isOvertaken, operationOnHosts } from './operation-on-hosts.ts';
import type { Health } from './overview.ts';
import { eachHost, runningSite, survey as surveyHosts } from './survey.ts';

export interface HostStatus {
  address: string;
  name?: string;
  role: Role;
  reachable: boolean;
  /** Absent when neither the host nor the cluster's record tells. */
  joined?: boolean;
  hold?: string;
  node?: Pick<LiveNode, 'ready' | 'complaint' | 'version' | 'cordoned'>;
  etcd?: { learner: boolean; leader: boolean; healthy: boolean };
  /** The components that are down, each with why. */
  down: string[];
  problems: Problem[];
  /** The runtime, the kubelet and the static pods. Absent when the host could not be examined, or has not joined. */
  components?: ComponentHealth[];
  disks?: Disk[];
}

export interface Status {
  cluster: string;
  /** absent: every control-plane host answered, and none knows of the cluster. */
  stage: ClusterRecord['stage'] | 'absent' | 'unknown';
  health: Health;
  /** What the control plane runs. */
  version?: string;
  /** What the file asks for. */
  wanted: string;
  upgrade?: Upgrade;
  trial?: Trial;
  /** One that has not finished. */
  rotation?: Pick<Rotation, 'keys' | 'stage' | 'startedAt'>;
  apiAnswers: boolean;
  /** unknown: none that could be asked answers, but one that could not may. */
  api: 'answers' | 'down' | 'unknown';
  /** Absent when no member answered. */
  etcd?: { voters: number; healthy: number; state: EtcdState; alarms: EtcdAlarm[] };
  hosts: HostStatus[];
  /** Members, Nodes and etcd members that the file does not list. */
  unlisted: string[];
  /** That of an operation which this Temporal server does not have open. */
  claim?: Omit<Claim, 'request'>;
  /** The open operation, or else the latest. */
  operation?: Progress;
  /** That operation is another Temporal server's, and is told as the hosts have it. */
  elsewhere?: true;
  /** The canaries that owe an approval. */
  unapproved?: Canary[];
  /** When the latest backup in the audit trail was taken. */
  lastBackup?: number;
  warnings: Problem[];
  /** What is wrong, root causes first. */
  findings: Finding[];
}

interface Client extends ClusterReader {
  /** The open operation, or else the latest. */
  current(): Promise<Progress | undefined>;
}

export async function statusOf(client: Client, found = surveyHosts(client.read, client.cluster)): Promise<Status> {
  const { cluster } = client;
  const warnings: Problem[] = [];
  const [survey, lastBackup, own] = await Promise.all([
    found,
    lastBackupOf(client),
    client.current().catch((error: unknown) => {
      const remedy = error instanceof Failure ? (error.problems[0]?.remedy ?? '') : '';
      warnings.push({ name: 'Operation', reason: `The latest operation is unknown: ${messageOf(error)}`, remedy });
      return undefined;
    }),
  ]);
  const { record, claim, etcd } = survey;
  const nodes = new Map(membersOf(cluster, survey).map(({ node }) => [node.address, node]));
  const site = runningSite(cluster, survey);
  const server = cluster.hosts.find(({ address }) => address === survey.server);
  // A failure of the API is a finding of its own.
  const policies = server && client.read(server, 'unenforcedPolicies', site).catch(() => undefined);
  const workloads =
    server && client.read(server, 'examineWorkloads', site).catch((error: unknown) => new Error(messageOf(error)));
  const told = isOvertaken(own, survey.lastClaim) ? operationOnHosts(client, survey.lastClaim) : undefined;
  const examined = await eachHost(survey.hosts, (host) =>
    examinedHost(client, site, hostStatus(cluster.name, survey, host), host, nodes.get(host.spec.address)),
  );
  const hosts = examined.map(({ status }) => status);
  const apiAnswers = survey.nodes !== undefined;
  const elsewhere = await told;
  const operation = told ? elsewhere : own;
  const seen: ClusterState = {
    now: Date.now(),
    running: record?.stage === 'running',
    apiAnswers,
    etcd,
    unenforcedPolicies: await policies,
    workloads: await workloads,
    backups: cluster.schedules?.backup && { timetable: cluster.schedules.backup, last: lastBackup },
    operation: operation && isOpen(operation.state) ? operation : undefined,
    hosts: examined.map(({ patient }) => patient),
  };
  const state = etcdStateOf(seen);
  const allAsked = hosts.every((host) => !isControlPlane(host) || host.joined === false || host.components);
  const voters = etcd?.filter(({ learner }) => !learner);
  const isOurs = own !== undefined && isOpen(own.state) && own.id === claim?.operation;
  const status: Omit<Status, 'health'> = {
    cluster: cluster.name,
    stage: record?.stage ?? (hosts.filter(isControlPlane).every(({ reachable }) => reachable) ? 'absent' : 'unknown'),
    version: record?.applied.version,
    wanted: cluster.settings.version,
    upgrade: record?.upgrade,
    trial: record?.trial,
    rotation: record?.rotation && briefly(record.rotation),
    apiAnswers,
    api: apiAnswers ? 'answers' : allAsked || state === 'no-quorum' ? 'down' : 'unknown',
    etcd: voters && {
      voters: voters.length,
      healthy: voters.filter(({ healthy }) => healthy).length,
      state,
      alarms: alarmsOf(etcd),
    },
    hosts,
    unlisted: unlistedOf(survey, hosts),
    claim: isOurs || !claim ? undefined : withoutRequest(claim),
    operation,
    elsewhere: elsewhere && true,
    unapproved: record?.unapproved,
    lastBackup,
    warnings,
    findings: diagnose(seen),
  };
  return { ...status, health: healthOf(status) };
}

const briefly = ({ keys, stage, startedAt }: Rotation) => ({ keys, stage, startedAt });
const withoutRequest = ({ request, ...claim }: Claim) => claim;

function hostStatus(cluster: string, survey: Survey, { spec, seen, problems }: HostObservation): HostStatus {
  const { address, role, hold } = spec;
  const { record } = survey;
  const member = record?.members.find((each) => each.address === address);
  const name = member?.name ?? seen?.record?.name ?? spec.name;
  const live = survey.nodes?.find((each) => each.name === name || each.addresses.includes(address));
  const etcd = etcdMemberAt(survey.etcd, address);
  const remedy = 'Run `slipway apply`: its certificates and its Node follow, and it keeps its data.';
  const moved = member?.movedFrom
    ? [{ name: 'Moved', reason: `${member.name} has moved from ${member.movedFrom}.`, remedy }]
    : [];
  return {
    address,
    name,
    role,
    reachable: seen !== undefined,
    joined: seen ? (seen.record?.joined ?? false) : record && (member?.joined ?? false),
    hold,
    node: live && { ready: live.ready, complaint: live.complaint, version: live.version, cordoned: live.cordoned },
    etcd: etcd && { learner: etcd.learner, leader: etcd.leader, healthy: etcd.healthy },
    down: [],
    problems: seen ? [...hostProblems(spec, seen, { id: record?.id, name: cluster }, member), ...moved] : problems,
    disks: seen?.facts.disks,
  };
}

async function examinedHost(
  { read }: Client,
  site: Site,
  surveyed: HostStatus,
  { seen }: HostObservation,
  node?: Node,
): Promise<{ status: HostStatus; patient: ExaminedHost }> {
  const status = { ...surveyed };
  let examination: Examination | undefined;
  try {
    if (node && seen?.record) examination = await read(node, 'examine', site, node);
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    status.problems = [...status.problems, ...error.problems.map((each) => ({ ...each, unknown: true as const }))];
  }
  status.components = examination?.components;
  status.down = (status.components ?? []).flatMap(({ name, detail }) => (detail ? [`${name}: ${detail}`] : []));
  return { status, patient: { ...status, clock: seen?.facts.clock, etcdData: seen?.etcdData, examination } };
}

function unlistedOf({ record, nodes = [], etcd = [] }: Survey, hosts: HostStatus[]): string[] {
  const known = new Set(hosts.flatMap(({ address, name }) => [address, name ?? address]));
  const matched = hosts.map(({ address }) => etcdMemberAt(etcd, address));
  const names = [
    ...(record?.members ?? []).filter(({ address }) => !known.has(address)).map(({ name }) => name),
    ...nodes
      .filter(({ name, addresses }) => ![name, ...addresses].some((word) => known.has(word)))
      .map(({ name }) => name),
    ...etcd
      .filter((member) => !member.external && !matched.includes(member))
      .map(({ name, peerUrls }) => name || peerUrls.join(',')),
  ];
  return [...new Set(names)];
}

export function healthOf(status: Omit<Status, 'health'>): Health {
  const { stage, api, etcd, hosts, findings } = status;
  if (stage === 'new' || stage === 'founded') return 'creating';
  if (stage !== 'running') return stage;
  if (api === 'down' || etcd?.state === 'no-quorum') return 'down';
  const errors = findings.filter(({ severity }) => severity === 'error');
  const unwell =
    etcd?.state === 'degraded' ||
    hosts.some(({ node }) => node?.ready === false) ||
    errors.some(({ unknown }) => !unknown);
  if (api === 'answers' && unwell) return 'degraded';
  return api === 'unknown' || errors.length > 0 ? 'unknown' : 'healthy';
}
