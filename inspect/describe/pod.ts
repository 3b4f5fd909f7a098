import { z } from 'zod';
import { budgetSummary, covers } from './budget.ts';
import { type Fact, fact, NONE, section } from './description.ts';
import { conditionFacts, conditions, identityFacts, listOf, metadata, metadataOf, pairs } from './metadata.ts';
import { statusFacts, text, textMap, texts, time } from './metadata.ts';
import { sourceFacts } from './storage.ts';

const container = z.object({
  name: text,
  image: text,
  ports: listOf(z.object({ name: text, containerPort: z.number(), protocol: z.string().default('TCP') })),
  resources: z.object({ requests: textMap, limits: textMap }).prefault({}),
  securityContext: z
    .object({
      privileged: z.boolean().default(false),
      allowPrivilegeEscalation: z.boolean().optional(),
      capabilities: z.object({ add: texts }).prefault({}),
    })
    .prefault({}),
});

const detail = z.object({
  reason: text,
  message: text,
  exitCode: z.number().optional(),
  signal: z.number().optional(),
  startedAt: time,
  finishedAt: time,
});
const state = z.object({ running: detail, waiting: detail, terminated: detail }).partial().prefault({});
const containerStatus = z.object({
  name: text,
  ready: z.boolean().default(false),
  restartCount: z.number().default(0),
  state,
  lastState: state,
});

const toleration = z.object({
  key: text,
  operator: text,
  value: text,
  effect: text,
  tolerationSeconds: z.number().optional(),
});

const pod = z.object({
  metadata,
  spec: z
    .object({
      priority: z.number().optional(),
      priorityClassName: text,
      serviceAccountName: text,
      nodeName: text,
      nodeSelector: textMap,
      tolerations: listOf(toleration),
      initContainers: listOf(container),
      containers: listOf(container),
      ephemeralContainers: listOf(container),
      volumes: listOf(z.looseObject({ name: text })),
    })
    .prefault({}),
  status: z
    .object({
      phase: text,
      reason: text,
      message: text,
      podIP: text,
      hostIP: text,
      qosClass: text,
      conditions,
      initContainerStatuses: listOf(containerStatus),
      containerStatuses: listOf(containerStatus),
      ephemeralContainerStatuses: listOf(containerStatus),
    })
    .prefault({}),
});

function stateFacts(label: string, { running, waiting, terminated }: z.infer<typeof state>): Fact[] {
  const found = running ?? waiting ?? terminated;
  if (!found) return [];
  return fact(
    label,
    running ? 'Running' : waiting ? 'Waiting' : 'Terminated',
    fact('Reason', found.reason),
    fact('Message', found.message),
    fact('Exit Code', found.exitCode),
    fact('Signal', found.signal),
    fact('Started', found.startedAt),
    fact('Finished', found.finishedAt),
  );
}

function escalationOf({ securityContext }: z.infer<typeof container>): string {
  const { privileged, allowPrivilegeEscalation, capabilities } = securityContext;
  if (privileged) return 'true (privileged)';
  if (allowPrivilegeEscalation !== undefined) return String(allowPrivilegeEscalation);
  return capabilities.add.some((name) => /^(CAP_)?SYS_ADMIN$/.test(name)) ? 'true (SYS_ADMIN)' : 'true (not set)';
}

function containerFacts(all: z.infer<typeof container>[], statuses: z.infer<typeof containerStatus>[]): Fact[] {
  return all.flatMap((each) => {
    const status = statuses.find(({ name }) => name === each.name);
    const ports = each.ports.map(({ name, containerPort, protocol }) =>
      [`${containerPort}/${protocol}`, name && `(${name})`].join(' ').trim(),
    );
    return section(
      each.name,
      fact('Image', each.image),
      fact('Ports', ports.join(', ')),
      status ? stateFacts('State', status.state) : [],
      status ? stateFacts('Last State', status.lastState) : [],
      fact('Ready', status && (status.ready ? 'True' : 'False')),
      fact('Restart Count', status?.restartCount),
      fact('Privilege Escalation', escalationOf(each)),
      fact('Requests', pairs(each.resources.requests).join(', ')),
      fact('Limits', pairs(each.resources.limits).join(', ')),
    );
  });
}

function securityLevels(namespace: unknown): string[] {
  const labels = namespace ? metadataOf(namespace).labels : {};
  return ['enforce', 'audit', 'warn'].flatMap((mode) => {
    const [level, version] = ['', '-version'].map((ending) => labels[`pod-security.kubernetes.io/${mode}${ending}`]);
    if (level) return `${mode}=${level}${version ? ` (${version})` : ''}`;
    return mode === 'enforce' ? "enforce is not set, so the API server's default applies" : [];
  });
}

function tolerationText({ key, operator, value, effect, tolerationSeconds }: z.infer<typeof toleration>): string {
  const taint = `${key}${value && `=${value}`}${effect && `:${effect}`}`;
  const lasting = tolerationSeconds === undefined ? '' : `for ${tolerationSeconds}s`;
  return [taint, operator === 'Exists' && 'op=Exists', lasting].filter(Boolean).join(' ');
}

/** `budgets` are those of its namespace. The environment and the command are left out, as they may hold passwords. */
export function podFacts(object: unknown, around: { namespace: unknown; budgets: unknown[] }, now: number): Fact[] {
  const { metadata: meta, spec, status } = pod.parse(object);
  const controller = meta.ownerReferences.find((owner) => owner.controller);
  return [
    identityFacts(meta),
    statusFacts(meta, status.phase, now),
    fact('Reason', status.reason),
    fact('Message', status.message),
    fact('Node', [spec.nodeName, status.hostIP].filter(Boolean).join('/') || NONE),
    fact('IP', status.podIP),
    fact('Priority', spec.priority),
    fact('Priority Class Name', spec.priorityClassName),
    fact('Controlled By', controller ? `${controller.kind}/${controller.name}` : NONE),
    fact('Disruption Budgets', around.budgets.filter((each) => covers(each, object)).map(budgetSummary)),
    fact('Service Account', spec.serviceAccountName),
    fact('Pod Security', securityLevels(around.namespace)),
    section('Init Containers', containerFacts(spec.initContainers, status.initContainerStatuses)),
    section('Containers', containerFacts(spec.containers, status.containerStatuses)),
    section('Ephemeral Containers', containerFacts(spec.ephemeralContainers, status.ephemeralContainerStatuses)),
    conditionFacts(status.conditions),
    section('Volumes', ...spec.volumes.map(({ name, ...source }) => section(name, sourceFacts(source)))),
    fact('QoS Class', status.qosClass),
    fact('Node-Selectors', pairs(spec.nodeSelector)),
    fact('Tolerations', spec.tolerations.map(tolerationText)),
  ].flat();
}
