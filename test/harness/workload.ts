// A small Service that should survive any rolling change: two replicas, a disruption budget and a graceful stop.
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Lab } from '../lab/index.ts';
import { eventually } from './eventually.ts';
import { kubeconfigOf } from './wrappers.ts';

export const NODE_PORT = 30080;
export const BUDGET = 'web-budget';

const labels = { app: 'web' };
const selector = { matchLabels: labels };
const image = { image: 'busybox:lab', imagePullPolicy: 'Never' };
/** As process 1, a shell ignores SIGTERM unless it traps it. */
const untilStopped = (script: string) => ['sh', '-c', `trap 'exit 0' TERM; ${script} & wait`];

const server = {
  name: 'httpd',
  ...image,
  command: untilStopped('hostname >/tmp/index.html; httpd -f -p 8080 -h /tmp'),
  readinessProbe: { httpGet: { port: 8080 }, periodSeconds: 1, timeoutSeconds: 3 },
  // It goes on serving until every kube-proxy has heard that it is leaving.
  lifecycle: { preStop: { exec: { command: ['sleep', '2'] } } },
};
// Only a preference: while one of two workers is drained, both replicas must fit on the other.
const apart = { weight: 100, podAffinityTerm: { labelSelector: selector, topologyKey: 'kubernetes.io/hostname' } };
const affinity = { podAntiAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [apart] } };

const web = [
  {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: { name: 'web' },
    spec: { replicas: 2, selector, template: { metadata: { labels }, spec: { affinity, containers: [server] } } },
  },
  {
    apiVersion: 'v1',
    kind: 'Service',
    metadata: { name: 'web' },
    spec: { type: 'NodePort', selector: labels, ports: [{ port: 80, targetPort: 8080, nodePort: NODE_PORT }] },
  },
  {
    apiVersion: 'policy/v1',
    kind: 'PodDisruptionBudget',
    metadata: { name: BUDGET },
    spec: { minAvailable: 1, selector },
  },
];

const kubectl = (lab: Lab, ...args: string[]) => lab.kubectl(kubeconfigOf(lab), ...args);

async function apply(lab: Lab, name: string, items: object[]): Promise<void> {
  const path = join(lab.dir, `${name}.json`);
  await writeFile(path, JSON.stringify({ apiVersion: 'v1', kind: 'List', items }));
  await kubectl(lab, 'apply', '--validate=false', '-f', path);
}

/** Each replica answers with its pod's name. */
export async function deployWeb(lab: Lab): Promise<void> {
  await apply(lab, 'web', web);
  await kubectl(lab, 'rollout', 'status', 'deployment/web', '--timeout=120s');
}

/** Calls the Service by its DNS name from a new pod on this node, through `kubectl exec`, and reads that pod's log. */
export async function callWebFrom(lab: Lab, nodeName: string): Promise<{ answer: string; log: string }> {
  const containers = [{ name: 'caller', ...image, command: untilStopped('echo caller is up; sleep 3600') }];
  await apply(lab, 'caller', [
    { apiVersion: 'v1', kind: 'Pod', metadata: { name: 'caller' }, spec: { nodeName, containers } },
  ]);
  await kubectl(lab, 'wait', '--for=condition=Ready', 'pod/caller', '--timeout=120s');
  const wget = ['timeout', '5', 'wget', '-qO-', 'http://web.default.svc.cluster.local'];
  const answer = await eventually(() => kubectl(lab, 'exec', 'caller', '--', ...wget), { seconds: 30 });
  const log = await kubectl(lab, 'logs', 'caller');
  // A pod without a controller would stop a later drain.
  await kubectl(lab, 'delete', 'pod/caller');
  return { answer: answer.trim(), log: log.trim() };
}

const ECHO = `mkdir /tmp/cgi-bin
  printf '#!/bin/sh\\necho Content-Type: text/plain; echo; echo "$(hostname) $REMOTE_ADDR"' >/tmp/cgi-bin/echo
  chmod +x /tmp/cgi-bin/echo; httpd -f -p 8080 -h /tmp`;

/** On each node a pod `echo-NODE` with a Service in every family. `:8080/cgi-bin/echo` names the pod and its caller. */
export async function deployEchoes(lab: Lab, nodeNames: string[]): Promise<void> {
  const containers = [{ name: 'httpd', ...image, command: untilStopped(ECHO) }];
  const objects = nodeNames.flatMap((nodeName) => {
    const metadata = { name: `echo-${nodeName}`, labels: { echo: nodeName } };
    const service = { selector: metadata.labels, ipFamilyPolicy: 'PreferDualStack', ports: [{ port: 8080 }] };
    return [
      { apiVersion: 'v1', kind: 'Pod', metadata, spec: { nodeName, containers } },
      { apiVersion: 'v1', kind: 'Service', metadata, spec: service },
    ];
  });
  await apply(lab, 'echoes', objects);
  await kubectl(lab, 'wait', '--for=condition=Ready', 'pods', '--selector=echo', '--timeout=120s');
}
