// The builtin network on one host.
import { setTimeout as sleep } from 'node:timers/promises';
import { isReady } from '../../access/kubernetes/objects.ts';
import { familyOf, nthAddress, subnetsOf } from '../../cluster/net.ts';
import { NETWORK_UNIT, ROUTE_PROTOCOL } from '../../cluster/paths.ts';
import { type RouteTable, routeTableOf, rowsOf } from '../../cluster/route-table.ts';
import { isControlPlane, type Site } from '../../cluster/site.ts';
import type { Node } from '../../cluster/spec.ts';
import { CONFLIST, NETWORK_FILES, NETWORK_INPUTS, networkFiles, type Route, routesIn } from '../../render/network.ts';
import { stampDropIn } from '../../render/stamp.ts';
import { hasten, systemPods } from '../addons/system-pods.ts';
import { converge, type Resource, sha256 } from '../resources/converge.ts';
import { files } from '../resources/files.ts';
import { runningService } from '../resources/service.ts';
import { type Attempt, pauseAfter, readFile } from '../runtime/attempt.ts';
import { apiOf, apiToChange } from '../runtime/clients.ts';
import { findNode, listNodes } from './nodes.ts';

/** About 20 s. */
const SERVICE_PROBES = 48;
const ROUNDS_TO_HASTEN = 5;

/** Of one node, if it is named. */
export async function routeTable(at: Attempt, site: Site, name?: string): Promise<RouteTable> {
  const nodes = name === undefined ? await listNodes(at, site) : await findNode(await apiOf(at, site), name);
  return routeTableOf([nodes ?? []].flat());
}

const digestOf = (routes: Route[]) =>
  sha256(
    routes
      .map(({ to, via }) => `${to} ${via}`)
      .sort()
      .join(),
  );

export async function routesDigest(at: Attempt, site: Site): Promise<string> {
  return digestOf(rowsOf(await routeTable(at, site)));
}

/** Whether the host's files have the routes of that digest. Its unit keeps the kernel in step with them. */
export async function hasRoutes(at: Attempt, node: Node, digest: string): Promise<boolean> {
  const found = await at.host.read(NETWORK_FILES);
  const whole = NETWORK_FILES.every((path) => found.has(path));
  return whole && digestOf(routesIn(node, (path) => found.get(path)?.content)) === digest;
}

export function networkResources(at: Attempt, site: Site, node: Node, table: RouteTable): Resource[] {
  const rows = rowsOf(table);
  const own = rows.filter(({ name }) => name === node.name).map(({ to }) => to);
  if (own.length === 0) return [];
  const routes = rows.filter(({ name, via }) => name !== node.name && via !== '');
  const restart = () => at.change.service(NETWORK_UNIT, 'restart');
  const inKernel: Resource = {
    async check(pending) {
      if (pending.has(NETWORK_UNIT)) return [];
      const subnets = subnetsOf(site.settings.kubeadm.networking.podSubnet);
      const [found, ...masqueraded] = await Promise.all([
        at.host.routes(ROUTE_PROTOCOL),
        ...subnets.map((subnet) => at.host.masquerades(familyOf(subnet))),
      ]);
      const present = new Map(found.map(({ to, via }) => [to, via]));
      return [
        ...routes.filter(({ to, via }) => present.get(to) !== via).map(({ to, via }) => `route to ${to} via ${via}`),
        ...subnets.filter((_, index) => !masqueraded[index]).map((subnet) => `masquerading of ${subnet}`),
      ].map((what) => ({ what, reason: 'missing' }));
    },
    apply: restart,
  };
  const rendered = networkFiles(site.settings, node, own, routes);
  const plugins = files(
    at,
    rendered.filter(({ path }) => path === CONFLIST),
  );
  return [
    files(at, [stampDropIn(NETWORK_UNIT, NETWORK_INPUTS), ...rendered.filter(({ path }) => path !== CONFLIST)]),
    runningService(at, { unit: NETWORK_UNIT, inputs: NETWORK_INPUTS }, restart),
    inKernel,
    { ...plugins, apply: (differences) => awaitServices(at, site, node).then(() => plugins.apply(differences)) },
  ];
}

/** A kubelet that ran before its API server did may hear of the pod before it has the Services, and fail to start it. */
async function hastenProxy(at: Attempt, site: Site, node: Node): Promise<void> {
  const api = await apiToChange(at, site);
  for (const pod of await systemPods(api, 'kube-proxy', node.name)) if (!isReady(pod)) await hasten(api, pod);
}

/**
 * The network makes a node Ready. A pod that starts there before kube-proxy has written its rules, as CoreDNS would,
 * hangs for 30 s on its first connection to the API. If kube-proxy never does, the last check says so.
 */
async function awaitServices(at: Attempt, site: Site, node: Node): Promise<void> {
  const { kubeadm } = site.settings;
  if (kubeadm.proxy.disabled || (await readFile(at, CONFLIST)) !== undefined) return;
  const address = nthAddress(subnetsOf(kubeadm.networking.serviceSubnet)[0] ?? '', 1);
  const seen = { open: false };
  at.waiting('kube-proxy has not written its rules yet.');
  // A probe from before the rules hangs, so none is waited for.
  for (let round = 0; round < SERVICE_PROBES && !seen.open; round++) {
    if (round % ROUNDS_TO_HASTEN === ROUNDS_TO_HASTEN - 1 && isControlPlane(node))
      await hastenProxy(at, site, node).catch(() => undefined);
    const probed = at.host.probe(address, 443).then(
      (met) => (seen.open ||= met === 'open'),
      () => false,
    );
    const pause = sleep(pauseAfter(round / 2, at.pollMs), undefined, { signal: at.signal });
    await Promise.race([pause, probed.then((open) => open || pause)]);
  }
  at.waiting(undefined);
}

export function network(at: Attempt, site: Site, node: Node, table: RouteTable): Promise<void> {
  return converge(at, ...networkResources(at, site, node, table));
}
