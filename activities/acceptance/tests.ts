// What a check tries with a running pod. Each test throws its finding.
import { z } from 'zod';
import type { Kubernetes } from '../../access/host.ts';
import { hostPort } from '../../cluster/net.ts';
import { Failure, messageOf, refusal } from '../../cluster/problem.ts';
import { CHECK_PORT, CHECK_SERVICE } from './objects.ts';

/** It has its node's name. */
export interface CheckPod {
  namespace: string;
  name: string;
  addresses: string[];
}

/** Prints each of its arguments after the first for which that command fails in every try. New rules take a moment. */
const FAILING = `probe=$1; shift
for target; do
  (for _ in 1 2 3 4 5; do timeout 3 $probe "$target" >/dev/null 2>&1 && exit; sleep 1; done; echo "$target") &
done
wait`;
const FETCH = 'wget -qO-';

const urlOf = (address: string) => `http://${hostPort(address, CHECK_PORT)}/`;

async function failing(api: Kubernetes, pod: CheckPod, probe: string, targets: string[]): Promise<string[]> {
  const { output } = await api.exec(pod, ['sh', '-c', FAILING, 'sh', probe, ...targets]);
  return targets.filter((target) => output.split('\n').includes(target));
}

export async function logs(api: Kubernetes, { namespace, name }: CheckPod): Promise<void> {
  const log = await api.text(`/api/v1/namespaces/${namespace}/pods/${name}/log`).catch((error: unknown) => {
    throw new Failure('refused', {
      name: 'KubeletPort',
      reason: `The API server gets no log from the kubelet on ${name}.`,
      remedy: "Let the control-plane hosts through to the kubelet's port there, 10250 unless the file sets another.",
      evidence: [messageOf(error)],
    });
  });
  if (!log.includes(name))
    throw refusal('CheckLogs', `The log of the pod on ${name} lacks what it wrote.`, 'Look at /var/log/pods there.');
}

export async function exec(api: Kubernetes, pod: CheckPod): Promise<void> {
  const { ok, output } = await api.exec(pod, ['which', 'wget', 'nslookup', 'timeout']);
  if (!ok)
    throw refusal(
      'CheckExec',
      `The image lacks wget, nslookup or timeout. ${output}`.trim(),
      'Set check.image to a BusyBox image.',
    );
}

export async function network(api: Kubernetes, pod: CheckPod, all: CheckPod[]): Promise<void> {
  const silent = await failing(
    api,
    pod,
    FETCH,
    all.flatMap(({ addresses }) => addresses.map(urlOf)),
  );
  const missed = all.flatMap(({ name, addresses }) =>
    addresses.filter((address) => silent.includes(urlOf(address))).map((address) => `${name} (${address})`),
  );
  if (missed.length === 0) return;
  throw refusal(
    'PodNetwork',
    `A pod on ${pod.name} does not reach the pods on ${missed.join(', ')}.`,
    'Check the routes to those addresses and back (`ip route get`), and the firewalls on the way. `slipway plan` shows what the builtin network lacks.',
  );
}

const serviceSchema = z.object({ spec: z.object({ clusterIPs: z.array(z.string()) }) });

export async function service(api: Kubernetes, pod: CheckPod): Promise<void> {
  const ref = { apiVersion: 'v1', kind: 'Service', namespace: pod.namespace, name: CHECK_SERVICE };
  const silent = await failing(api, pod, FETCH, serviceSchema.parse(await api.get(ref)).spec.clusterIPs.map(urlOf));
  if (silent.length === 0) return;
  throw refusal(
    'ServiceProxy',
    `A pod on ${pod.name} reaches other pods, but not their Service at ${silent.join(', ')}.`,
    'Read the log of kube-proxy on that node, or of what replaces it.',
  );
}

export async function dns(api: Kubernetes, pod: CheckPod, domain: string): Promise<void> {
  const name = `${CHECK_SERVICE}.${pod.namespace}.svc.${domain}`;
  if ((await failing(api, pod, 'nslookup', [name])).length === 0) return;
  throw refusal(
    'ClusterDNS',
    `A pod on ${pod.name} reaches Services by address, but cannot resolve their names.`,
    "See `slipway status` for CoreDNS, and check the Service kube-dns and the kubelet's clusterDNS.",
  );
}

const aggregatedSchema = z.object({
  spec: z.object({
    group: z.string(),
    version: z.string(),
    service: z.object({ namespace: z.string(), name: z.string() }),
  }),
});
type Aggregated = z.output<typeof aggregatedSchema>['spec'];

export async function aggregatedApis(api: Kubernetes): Promise<Aggregated[]> {
  const all = await api.list({ apiVersion: 'apiregistration.k8s.io/v1', kind: 'APIService' });
  return all.flatMap((each) => aggregatedSchema.safeParse(each).data?.spec ?? []);
}

export async function aggregation(api: Kubernetes, { group, version, service }: Aggregated): Promise<void> {
  await api.text(`/apis/${group}/${version}`).catch((error: unknown) => {
    throw new Failure('refused', {
      name: 'AggregatedAPI',
      reason: `${group}/${version} does not answer.`,
      remedy: `Check the pods of the Service ${service.namespace}/${service.name}, and that control-plane hosts reach them.`,
      evidence: [messageOf(error)],
    });
  });
}
