// The last check: that the cluster really works, seen from a control-plane host.
import { z } from 'zod';
import type { Kubernetes } from '../../access/host.ts';
import { isReady, podSchema } from '../../access/kubernetes/objects.ts';
import { familyOf, hostPort, nthAddress, subnetsOf } from '../../cluster/net.ts';
import { GO, messageOf, type Verdict } from '../../cluster/problem.ts';
import type { Site } from '../../cluster/site.ts';
import { COREDNS, hasten, KUBE_PROXY, systemPods } from '../addons/system-pods.ts';
import { explaining } from '../diagnosis/workloads.ts';
import { listNodes } from '../node/nodes.ts';
import { type Attempt, complaintOf, until, wait } from '../runtime/attempt.ts';
import { apiOf } from '../runtime/clients.ts';

interface Subject {
  at: Attempt;
  site: Site;
  api: Kubernetes;
  /** The nodes that must work. Parked, skipped and held ones are not among them. */
  names: string[];
}

const count = z.number().default(0);
const workloadSchema = z.object({
  metadata: z.object({ generation: count }),
  spec: z.object({ replicas: count }),
  status: z
    .object({
      observedGeneration: count,
      updatedNumberScheduled: count,
      desiredNumberScheduled: count,
      updatedReplicas: count,
      availableReplicas: count,
    })
    .prefault({}),
});

async function workload(api: Kubernetes, kind: string, name: string) {
  return workloadSchema
    .optional()
    .parse(await api.get({ apiVersion: 'apps/v1', kind, namespace: 'kube-system', name }));
}

const describePods = (app: string) =>
  `Run \`kubectl -n kube-system describe pods -l k8s-app=${app}\`, and read their logs.`;

async function endpointAnswers({ at, site }: Subject): Promise<Verdict> {
  const complaint = await complaintOf(at, `https://${hostPort(site.endpoint.host, site.endpoint.port)}/readyz`);
  if (complaint === undefined) return GO;
  const { virtualIp } = site.settings;
  const remedy = virtualIp
    ? `Check that ${site.endpoint.host} leads to the virtual IP, and read \`journalctl -u slipway-haproxy -u slipway-keepalived\`.`
    : 'Point the load balancer at the API servers of the control-plane hosts.';
  return wait('Endpoint', `The endpoint ${complaint}.`, remedy);
}

/** The path that `kubectl logs` and `exec` take. */
async function kubeletAnswers({ api, names }: Subject): Promise<Verdict> {
  const name = names.at(-1);
  if (name === undefined) return GO;
  return api.text(`/api/v1/nodes/${name}/proxy/healthz`).then(
    () => GO,
    (error: unknown) =>
      wait(
        'KubeletAccess',
        `The API server cannot reach the kubelet on ${name}: ${messageOf(error)}`,
        'Open port 10250 to the control plane.',
      ),
  );
}

async function kubeProxyRuns({ at, site, api, names }: Subject): Promise<Verdict> {
  const set = site.settings.kubeadm.proxy.disabled ? undefined : await workload(api, 'DaemonSet', 'kube-proxy');
  if (!set) return GO;
  const served = new Set((await systemPods(api, 'kube-proxy')).filter(isReady).map(({ spec }) => spec.nodeName));
  const lacking = names.filter((name) => !served.has(name));
  if (lacking.length > 0)
    return wait(
      'KubeProxy',
      `kube-proxy is not Ready on ${lacking.slice(0, 5).join(', ')}.`,
      describePods('kube-proxy'),
    );
  const { observedGeneration, updatedNumberScheduled, desiredNumberScheduled } = set.status;
  if (observedGeneration >= set.metadata.generation && updatedNumberScheduled >= desiredNumberScheduled) return GO;
  // A node that is down holds the rollout up until it is back, which is no fault of this operation.
  if ((await listNodes(at, site)).some(({ name, ready }) => !ready && !names.includes(name))) return GO;
  return wait(
    'KubeProxy',
    `kube-proxy is up to date on ${updatedNumberScheduled} of ${desiredNumberScheduled} nodes.`,
    describePods('kube-proxy'),
  );
}

/** A connection to the DNS Service passes through kube-proxy's rules and the pod network to a CoreDNS pod. */
async function dnsAnswers({ at, site, api }: Subject): Promise<Verdict> {
  const { network, kubeadm } = site.settings;
  const deployment =
    kubeadm.dns.disabled || network === 'none' ? undefined : await workload(api, 'Deployment', 'coredns');
  if (!deployment || deployment.spec.replicas === 0) return GO;
  const { metadata, spec, status } = deployment;
  const pods = await systemPods(api, 'kube-dns');
  const ready = pods.filter(isReady).length;
  // Its first probe comes too soon, and the next ten seconds later.
  for (const pod of pods) if (pod.status.phase === 'Running' && !isReady(pod)) await hasten(api, pod);
  if (
    status.observedGeneration < metadata.generation ||
    status.updatedReplicas < spec.replicas ||
    ready < spec.replicas
  ) {
    return wait(
      'CoreDNS',
      `CoreDNS has ${Math.min(ready, status.updatedReplicas)} of ${spec.replicas} replicas Ready.`,
      describePods('kube-dns'),
    );
  }
  const address = nthAddress(subnetsOf(kubeadm.networking.serviceSubnet)[0] ?? '', 10);
  if (kubeadm.proxy.disabled || (await at.host.probe(address, 53)) === 'open') return GO;
  return wait(
    'ClusterDNS',
    `The DNS Service at ${address} does not answer.`,
    "Read kube-proxy's log, and check that no firewall drops forwarded packets.",
  );
}

const addressedSchema = z.object({
  status: z.object({ podIPs: z.array(z.object({ ip: z.string() })).default([]) }).prefault({}),
});

/** The DNS Service has one family only, so in a dual-stack cluster its pods are dialled at each of their addresses. */
async function bothFamiliesAnswer({ at, site, api, names }: Subject): Promise<Verdict> {
  const { network, kubeadm } = site.settings;
  if (network === 'none' || kubeadm.dns.disabled || subnetsOf(kubeadm.networking.podSubnet).length < 2) return GO;
  const pods = await api.list(
    { apiVersion: 'v1', kind: 'Pod', namespace: 'kube-system' },
    { labels: 'k8s-app=kube-dns' },
  );
  for (const object of pods) {
    const pod = podSchema.parse(object);
    if (!isReady(pod) || !names.some((name) => name === pod.spec.nodeName)) continue;
    for (const { ip } of addressedSchema.parse(object).status.podIPs) {
      if ((await at.host.probe(ip, 53)) === 'open') continue;
      return wait(
        'DualStack',
        `The pod ${pod.metadata.name} does not answer at ${ip}.`,
        `Check that the hosts reach each other over IPv${familyOf(ip)}, and that no firewall drops forwarded packets.`,
      );
    }
  }
  return GO;
}

export async function verify(at: Attempt, site: Site, names: string[]): Promise<void> {
  const subject = { at, site, api: await apiOf(at, site), names };
  const { api } = subject;
  const gates = [
    () => endpointAnswers(subject),
    () => kubeletAnswers(subject),
    explaining(at, api, KUBE_PROXY, () => kubeProxyRuns(subject), names),
    explaining(at, api, COREDNS, () => dnsAnswers(subject)),
    () => bothFamiliesAnswer(subject),
  ];
  for (const gate of gates) await until(at, site.settings.timeouts.controlPlaneComponentHealthCheck, gate);
}
