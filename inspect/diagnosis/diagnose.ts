// From what was seen to what is wrong. Each sign is either a finding, or a symptom of one that stands above it.
import { cureFor } from '../../cluster/cures.ts';
import { isControlPlane } from '../../cluster/site.ts';
import { listOf } from '../../cluster/words.ts';
import { backupSigns } from './backups.ts';
import { certificateSigns } from './certificates.ts';
import { awaitsQuorum, componentSigns } from './components.ts';
import { diskSigns } from './disks.ts';
import { alarmSigns, memberSigns, quorumSigns, slowSigns } from './etcd.ts';
import {
  type ClusterState,
  EVERYTHING,
  type ExaminedHost,
  type Finding,
  healthOfPart,
  type Part,
  type Symptom,
} from './examination.ts';
import { workloadSigns } from './workloads.ts';

const CLOCK_TOLERANCE_MS = 60_000;

type Rule = (cluster: ClusterState) => Symptom[];

const onHosts =
  (rule: (host: ExaminedHost, cluster: ClusterState) => Symptom[]): Rule =>
  (cluster) =>
    cluster.hosts.flatMap((host) => rule(host, cluster).map((sign) => ({ ...sign, host: host.address })));

const whenRunning =
  (rule: Rule): Rule =>
  (cluster) =>
    cluster.running ? rule(cluster) : [];

const onMembers = (rule: (host: ExaminedHost, cluster: ClusterState) => Symptom[]) =>
  whenRunning(onHosts((host, cluster) => (host.joined ? rule(host, cluster) : [])));

const part = (name: Part, only: (host: ExaminedHost) => boolean = () => true) =>
  onMembers((host) => (only(host) ? componentSigns(host, name) : []));

const survives = (host: ExaminedHost) => awaitsQuorum(healthOfPart(host, 'etcd'));

/** Causes stand above their effects. */
const RULES: Rule[] = [
  onHosts(({ problems }) =>
    problems.map((problem) => ({ ...problem, explains: problem.name === 'Moved' ? EVERYTHING : ['member', 'node'] })),
  ),
  onHosts(diskSigns),
  onHosts(clockSigns),
  onMembers(certificateSigns),
  part('runtime'),
  part('kubelet'),
  part('etcd', (host) => !survives(host)),
  whenRunning(quorumSigns),
  part('etcd', survives),
  whenRunning(memberSigns),
  whenRunning(alarmSigns),
  whenRunning(slowSigns),
  part('kube-apiserver'),
  part('kube-controller-manager'),
  part('kube-scheduler'),
  part('network'),
  part('haproxy'),
  part('keepalived'),
  whenRunning(endpointSigns),
  onMembers(nodeSigns),
  whenRunning(workloadSigns),
  operationSigns,
  policySigns,
  whenRunning(backupSigns),
];

function clockSigns({ clock }: ExaminedHost): Symptom[] {
  if (!clock || Math.abs(clock.offsetMs) - clock.errorMs < CLOCK_TOLERANCE_MS) return [];
  const way = clock.offsetMs > 0 ? 'ahead of' : 'behind';
  const reason = `Its clock is ${Math.round(Math.abs(clock.offsetMs) / 1000)} s ${way} this machine's.`;
  return [{ name: 'Clock', reason, remedy: 'Turn on time synchronisation on whichever is wrong.', warning: true }];
}

function endpointSigns({ hosts, apiAnswers }: ClusterState): Symptom[] {
  const seen = hosts.filter(isControlPlane).flatMap(({ examination }) => examination ?? []);
  const endpoint = seen[0]?.deadEndpoint;
  if (!apiAnswers) return [];
  if (!endpoint || seen.some(({ deadEndpoint }) => !deadEndpoint)) {
    const remedy = 'Let the host through to that address and port, in its own firewall and any on the way.';
    return hosts.flatMap(({ address: host, examination: { deadEndpoint: dead } = {} }): Symptom[] =>
      dead
        ? [
            {
              name: 'EndpointUnreachable',
              host,
              reason: `It cannot reach the endpoint ${dead}.`,
              remedy,
              explains: ['node'],
            },
          ]
        : [],
    );
  }
  const reason = `An API server answers, but the endpoint ${endpoint} takes no connection from any control-plane host.`;
  return [{ name: 'Endpoint', reason, remedy: 'Check the load balancer, and its name in DNS.', explains: ['node'] }];
}

function nodeSigns({ node, name = '' }: ExaminedHost, { apiAnswers }: ClusterState): Symptom[] {
  if (!apiAnswers || node?.ready) return [];
  if (!node) return [{ name: 'NoNode', reason: 'It has no Node.', remedy: 'Run `slipway apply`.', is: 'node' }];
  const reason = `Its Node is not Ready${node.complaint ? `: ${node.complaint}` : '.'}`;
  const remedy = `Run \`slipway describe node ${name}\`, and read \`journalctl -u kubelet\` on the host.`;
  return [{ name: 'NodeNotReady', reason, remedy: cureFor(node.complaint) ?? remedy, is: 'node', explains: ['node'] }];
}

function operationSigns({ operation }: ClusterState): Symptom[] {
  if (!operation) return [];
  const { id, state, steps, waiting } = operation;
  const parked = steps.filter((step) => step.state === 'parked').map(({ name, host }) => name ?? host ?? 'the cluster');
  if (parked.length > 0) {
    const reason = `Operation ${id} is parked on ${listOf([...new Set(parked)])}.`;
    return [
      {
        name: 'OperationParked',
        reason,
        remedy: 'Mend the cause and `slipway retry`, or `skip` or `cancel`.',
        warning: true,
      },
    ];
  }
  if (state !== 'waiting' || !waiting || waiting.trial) return [];
  const remedy = `Run \`slipway ${waiting.for === 'approval' ? 'approve' : 'resume'}\`, or \`slipway cancel\`.`;
  return [{ name: 'OperationWaiting', reason: `Operation ${id} is waiting. ${waiting.reason}`, remedy, warning: true }];
}

function policySigns({ unenforcedPolicies = [] }: ClusterState): Symptom[] {
  if (unenforcedPolicies.length === 0) return [];
  const reason = `The builtin network does not enforce these NetworkPolicies: ${listOf(unenforcedPolicies)}.`;
  const remedy =
    'Delete them, or set `networkPolicies: ignore` and apply. To enforce them takes a pod network that can.';
  return [{ name: 'NetworkPolicy', reason, remedy, warning: true }];
}

const SILENT_API: Finding = {
  name: 'Api',
  severity: 'error',
  reason: 'No API server answers, though nothing is wrong with the control-plane hosts.',
  remedy: "Read the API servers' logs in /var/log/pods. `slipway status --bundle FILE` collects them.",
  symptoms: [],
};

/** Errors before warnings, the control plane before workers, and causes before what they may have led to. */
export function diagnose(cluster: ClusterState): Finding[] {
  const findings: Finding[] = [];
  /** By host, with undefined for the whole cluster: the finding that accounts for each effect. */
  const accounts = new Map<string | undefined, Map<Symptom['is'], Finding>>();
  for (const { is, explains = [], warning, ...problem } of RULES.flatMap((rule) => rule(cluster))) {
    const { host, reason } = problem;
    const own = accounts.get(host) ?? new Map<Symptom['is'], Finding>();
    const cause = own.get(is) ?? accounts.get(undefined)?.get(is);
    const finding = cause ?? { ...problem, severity: warning ? 'warning' : 'error', symptoms: [] };
    if (cause) cause.symptoms.push({ host, reason });
    else findings.push(finding);
    for (const effect of explains) if (!own.has(effect)) own.set(effect, finding);
    accounts.set(host, own);
  }
  const workers = new Set<string | undefined>(
    cluster.hosts.filter((host) => !isControlPlane(host)).map((h) => h.address),
  );
  const rank = ({ severity, host }: Finding) => (severity === 'error' ? 0 : 2) + Number(workers.has(host));
  const unexplained = cluster.running && !cluster.apiAnswers && findings.every((finding) => rank(finding) > 0);
  return [...(unexplained ? [SILENT_API] : []), ...findings].sort((a, b) => rank(a) - rank(b));
}
