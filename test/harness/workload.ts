// A small Service that should survive any rolling change: two replicas, a disruption budget and a graceful stop.
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Lab, LabHost } from '../lab/index.ts';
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

// `kubectl proxy` is a client like any controller: it reads the CA once, and its token again every minute.
const CALLING = `/lab/kubectl proxy & while :; do
if wget -qO /dev/null -T 1 http://127.0.0.1:8001/api 2>/dev/null; then word=ok; touch /tmp/ready; else word=failed; fi
read now rest </proc/uptime; echo "$now $word" >>/calls/$HOSTNAME; sleep 0.25; done`;

/** Two pods that call the API with their in-cluster credentials. `/api` is refused to anyone unknown. */
export async function deployApiCallers(lab: Lab, version: string): Promise<void> {
  const labels = { app: 'api-caller' };
  // kubectl needs the dynamic loader, and no library.
  const mounts = { lab: `/lab/${version}`, calls: '/run/api-calls', lib64: '/usr/lib/x86_64-linux-gnu' };
  const container = {
    name: 'caller',
    ...image,
    command: untilStopped(CALLING),
    readinessProbe: { exec: { command: ['cat', '/tmp/ready'] }, periodSeconds: 2, timeoutSeconds: 5 },
    volumeMounts: Object.keys(mounts).map((name) => ({ name, mountPath: `/${name}` })),
  };
  const volumes = Object.entries(mounts).map(([name, path]) => ({
    name,
    hostPath: { path, type: 'DirectoryOrCreate' },
  }));
  const template = { metadata: { labels }, spec: { containers: [container], volumes } };
  const spec = { replicas: 2, selector: { matchLabels: labels }, template };
  await apply(lab, 'callers', [{ apiVersion: 'apps/v1', kind: 'Deployment', metadata: { name: labels.app }, spec }]);
  await kubectl(lab, 'rollout', 'status', `deployment/${labels.app}`, '--timeout=120s');
}

/** By pod: in seconds, its longest run of failed calls after its first success, up to the next success or its end. */
export async function apiCallGaps(hosts: LabHost[]): Promise<Record<string, number>> {
  const texts = await Promise.all(hosts.map((host) => host.sh('cd /run/api-calls 2>/dev/null && grep -H . * || true')));
  const [gaps, since] = [{}, {}];
  for (const [, pod, at, word] of texts.join('').matchAll(/^(\S+):(\S+) (\w+)$/gm)) {
    if (pod in gaps && (word === 'failed' || since[pod].failing)) gaps[pod] = Math.max(gaps[pod], at - since[pod].at);
    if (word === 'ok') [gaps[pod], since[pod]] = [gaps[pod] ?? 0, { at }];
    else if (pod in gaps) since[pod].failing = true;
  }
  return gaps;
}
