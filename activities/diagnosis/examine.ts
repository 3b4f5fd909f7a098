// A host's components, seen without the API server. It only reads, so it works on a full disk.
import { causeIn, type Fate, LINES_SEARCHED } from '../../cluster/cause.ts';
import { hostPort } from '../../cluster/net.ts';
import { KUBELET_UNIT, NETWORK_UNIT } from '../../cluster/paths.ts';
import { messageOf } from '../../cluster/problem.ts';
import { isControlPlane, type Site } from '../../cluster/site.ts';
import { type Component, componentsOf, type Node } from '../../cluster/spec.ts';
import type { ComponentHealth, Examination, Part } from '../../inspect/diagnosis/examination.ts';
import { HAPROXY, KEEPALIVED } from '../../render/endpoint.ts';
import { kubeletHealthUrl } from '../../render/kubelet.ts';
import { manifestPath } from '../../render/static-pods.ts';
import { readExpiries } from '../pki/credentials.ts';
import { instanceOf } from '../resources/instance.ts';
import { readManifest } from '../resources/manifest.ts';
import { type Attempt, complaintOf } from '../runtime/attempt.ts';
import { scrubLines, scrubText } from './scrub.ts';

type Seen = Omit<ComponentHealth, 'name'>;

const UP: Seen = { state: 'up' };
const WIDTH = 400;
/** A container of this age that is not up yet, and follows one that exited, is one turn of a crash loop. */
const YOUNG_MS = 60_000;

export function runtimeUnitOf({ criSocket }: Node): string {
  if (criSocket.includes('crio')) return 'crio';
  return criSocket.includes('cri-dockerd') ? 'cri-docker' : 'containerd';
}

const stateOf = (complaint: string) => (complaint.endsWith('does not answer') ? 'silent' : 'unready');

function withLog(seen: Seen, log: string[], fate: Fate): Seen {
  // A line is cut only once its cause has been taken out of it.
  const { cause, lines } = causeIn(scrubLines(log, Infinity), fate);
  return { ...seen, lastError: cause, log: lines.map((line) => line.slice(0, WIDTH)) };
}

const journalOf = (at: Attempt, unit: string) => at.host.journal(unit, LINES_SEARCHED).catch(() => []);

/** Of a unit that is not active. One that somebody has stopped did not fail, whatever errors it had logged. */
async function inactive(at: Attempt, unit: string): Promise<Seen> {
  const log = await journalOf(at, unit);
  const end = log.findLast((line) => /: (Failed with result|Deactivated successfully|Succeeded)|^Stopped /.test(line));
  const failed = end !== undefined && /Failed with result/.test(end);
  const looping =
    (await at.host.service(unit)).restarts > 0 &&
    log.slice(-3).some((line) => /Failed with|Scheduled restart/.test(line));
  const seen: Seen = looping
    ? { state: 'exiting', detail: 'it has exited' }
    : { state: 'stopped', detail: 'not running' };
  return withLog(seen, log, failed || looping ? 'exited' : 'stopped');
}

/** Undefined for one that the host does not have. */
async function ownUnit(at: Attempt, name: Part, unit: string): Promise<ComponentHealth | undefined> {
  const { exists, active } = await at.host.service(unit);
  return exists ? healthOf(name, active ? Promise.resolve(UP) : inactive(at, unit)) : undefined;
}

export async function runtime(at: Attempt, node: Node): Promise<Seen> {
  try {
    await at.host.runtime(node.criSocket).version();
    return UP;
  } catch (error) {
    const unit = `${runtimeUnitOf(node)}.service`;
    if (!(await at.host.service(unit)).active) return inactive(at, unit);
    return withLog({ state: 'silent', detail: messageOf(error) }, await journalOf(at, unit), 'stopped');
  }
}

export async function kubelet(at: Attempt, site: Site, node: Node): Promise<Seen> {
  const { active, restarts } = await at.host.service(KUBELET_UNIT);
  if (!active) return inactive(at, KUBELET_UNIT);
  const detail = await complaintOf(at, kubeletHealthUrl(site.settings, node));
  if (!detail) return UP;
  const log = await journalOf(at, KUBELET_UNIT);
  if (restarts > 0 && stateOf(detail) === 'silent') return withLog({ state: 'exiting', detail }, log, 'exited');
  return withLog({ state: stateOf(detail), detail }, log, 'running');
}

async function staticPod(at: Attempt, site: Site, node: Node, component: Component): Promise<Seen> {
  const manifest = await readManifest(at, component);
  if (!manifest) return { state: 'stopped', detail: 'its manifest is missing' };
  if (manifest.pod.spec === undefined)
    return { state: 'stopped', detail: `${manifestPath(component)} describes no pod` };
  const { containers, complaint: detail } = await instanceOf(at, site, node, component, manifest, true);
  const [newest] = containers;
  const restarts = newest?.attempt;
  if (detail === undefined) return { ...UP, restarts };
  const logOf = ({ id }: { id: string }) =>
    at.host
      .runtime(node.criSocket)
      .log(id, LINES_SEARCHED)
      .catch(() => []);
  const running = newest?.state === 'running';
  const starting = running && stateOf(detail) === 'silent' && Date.now() - newest.createdAt < YOUNG_MS;
  const exited = running && !starting ? undefined : containers.find(({ state }) => state === 'exited');
  if (exited) return withLog({ state: 'exiting', detail, restarts }, await logOf(exited), 'exited');
  if (running) return withLog({ state: stateOf(detail), detail, restarts }, await logOf(newest), 'stopped');
  // Only the kubelet knows why it has started nothing, such as an image that cannot be pulled.
  const log = (await journalOf(at, KUBELET_UNIT)).filter((line) => line.includes(component));
  return withLog({ state: 'stopped', detail }, log, 'running');
}

/** What cannot be looked at hides nothing else. */
async function healthOf(name: Part, look: Promise<Seen>): Promise<ComponentHealth> {
  const seen = await look.catch((error: unknown): Seen => ({ state: 'unknown', detail: messageOf(error) }));
  return { name, ...seen, detail: seen.detail && scrubText(seen.detail).slice(0, WIDTH) };
}

export async function examine(at: Attempt, site: Site, node: Node): Promise<Examination> {
  const { host, port } = site.endpoint;
  const pods = isControlPlane(node) ? componentsOf(site.settings) : [];
  const [expiries, endpoint, ...components] = await Promise.all([
    readExpiries(at, site, node),
    at.host.probe(host, port).catch(() => undefined),
    healthOf('runtime', runtime(at, node)),
    healthOf('kubelet', kubelet(at, site, node)),
    ...pods.map((component) => healthOf(component, staticPod(at, site, node, component))),
    site.settings.network === 'builtin' ? ownUnit(at, 'network', NETWORK_UNIT) : undefined,
    ...(site.settings.virtualIp && isControlPlane(node)
      ? [ownUnit(at, 'haproxy', HAPROXY.unit), ownUnit(at, 'keepalived', KEEPALIVED.unit)]
      : []),
  ]);
  return {
    components: components.filter((each) => each !== undefined),
    runtimeUnit: runtimeUnitOf(node),
    certificates: expiries
      // Kubernetes' documentation advises to move this file off the host.
      .filter(({ name, fault }) => name !== 'super-admin.conf' || fault !== 'missing')
      .map(({ path, type, expiresAt }) => ({ path, type, expiresAt })),
    deadEndpoint: endpoint === undefined || endpoint === 'open' ? undefined : hostPort(host, port),
  };
}
