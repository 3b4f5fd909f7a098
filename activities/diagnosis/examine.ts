// A host's components, seen without the API server. It only reads, so it works on a full disk.
import type { ComponentHealth, Examination, Part } from '../../cluster/diagnosis/examination.ts';
import { hostPort } from '../../cluster/net.ts';
import { KUBELET_UNIT } from '../../cluster/paths.ts';
import { messageOf } from '../../cluster/problem.ts';
import { isControlPlane, type Site } from '../../cluster/site.ts';
import { type Component, componentsOf, type Node } from '../../cluster/spec.ts';
import { kubeletHealthUrl } from '../../render/kubelet.ts';
import { manifestPath } from '../../render/static-pods.ts';
import { type Attempt, complaintOf } from '../attempt.ts';
import { readExpiries } from '../credentials.ts';
import { instanceOf } from '../resources/instance.ts';
import { readManifest } from '../resources/manifest.ts';
import { fatalLineOf, lastErrorOf } from './last-error.ts';
import { scrubLines, scrubText } from './scrub.ts';

type Seen = Omit<ComponentHealth, 'name'>;

const UP: Seen = { state: 'up' };
const LINES_SHOWN = 3;
/** A panic is followed by its stack. */
const CONTAINER_LINES = 200;
/** systemd adds a few lines to a service's last one. Any further back, an error may be that of an earlier run. */
const UNIT_LINES = 10;
const WIDTH = 400;
/** A container of this age that is not up yet, and follows one that exited, is one turn of a crash loop. */
const YOUNG_MS = 60_000;

export function runtimeUnitOf({ criSocket }: Node): string {
  if (criSocket.includes('crio')) return 'crio';
  return criSocket.includes('cri-dockerd') ? 'cri-docker' : 'containerd';
}

const stateOf = (complaint: string) => (complaint.endsWith('does not answer') ? 'silent' : 'unready');

async function withJournal(at: Attempt, unit: string, seen: Seen): Promise<Seen> {
  const log = scrubLines(await at.host.journal(unit, UNIT_LINES).catch(() => []), WIDTH);
  return { ...seen, lastError: fatalLineOf(log), log: log.slice(-LINES_SHOWN) };
}

async function runtime(at: Attempt, node: Node): Promise<Seen> {
  try {
    await at.host.runtime(node.criSocket).version();
    return UP;
  } catch (error) {
    const unit = runtimeUnitOf(node);
    const { active } = await at.host.service(`${unit}.service`);
    const seen: Seen = active
      ? { state: 'silent', detail: messageOf(error) }
      : { state: 'stopped', detail: 'not running' };
    return withJournal(at, unit, seen);
  }
}

async function kubelet(at: Attempt, site: Site, node: Node): Promise<Seen> {
  const { active } = await at.host.service(KUBELET_UNIT);
  if (!active) return withJournal(at, KUBELET_UNIT, { state: 'stopped', detail: 'not running' });
  const url = kubeletHealthUrl(site.settings, node);
  const detail = url && (await complaintOf(at, url));
  return detail ? withJournal(at, KUBELET_UNIT, { state: stateOf(detail), detail }) : UP;
}

async function staticPod(at: Attempt, site: Site, node: Node, component: Component): Promise<Seen> {
  const manifest = await readManifest(at, component);
  if (!manifest) return { state: 'stopped', detail: 'its manifest is missing' };
  if (manifest.pod.spec === undefined)
    return { state: 'stopped', detail: `${manifestPath(component)} describes no pod` };
  const { containers, complaint: detail } = await instanceOf(at, site, node, component, manifest);
  const [newest] = containers;
  const restarts = newest?.attempt;
  if (detail === undefined) return { ...UP, restarts };
  const logOf = async ({ id }: { id: string }) =>
    scrubLines(
      await at.host
        .runtime(node.criSocket)
        .log(id, CONTAINER_LINES)
        .catch(() => []),
      WIDTH,
    );
  const running = newest?.state === 'running';
  const starting = running && stateOf(detail) === 'silent' && Date.now() - newest.createdAt < YOUNG_MS;
  const exited = running && !starting ? undefined : containers.find(({ state }) => state === 'exited');
  if (exited) {
    const log = await logOf(exited);
    return { state: 'exiting', detail, restarts, lastError: lastErrorOf(log), log: log.slice(-LINES_SHOWN) };
  }
  if (running) return { state: stateOf(detail), detail, restarts, log: (await logOf(newest)).slice(-LINES_SHOWN) };
  // Only the kubelet knows why it has started nothing, such as an image that cannot be pulled.
  const journal = await at.host.journal(KUBELET_UNIT, CONTAINER_LINES).catch(() => []);
  const log = scrubLines(journal, WIDTH).filter((line) => line.includes(component));
  return { state: 'stopped', detail, log: log.slice(-LINES_SHOWN) };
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
    isControlPlane(node) ? at.host.probe(host, port).catch(() => undefined) : undefined,
    healthOf('runtime', runtime(at, node)),
    healthOf('kubelet', kubelet(at, site, node)),
    ...pods.map((component) => healthOf(component, staticPod(at, site, node, component))),
  ]);
  return {
    components,
    runtimeUnit: runtimeUnitOf(node),
    certificates: expiries
      // Kubernetes' documentation advises to move this file off the host.
      .filter(({ name, fault }) => name !== 'super-admin.conf' || fault !== 'missing')
      .map(({ path, type, expiresAt }) => ({ path, type, expiresAt })),
    deadEndpoint: endpoint === undefined || endpoint === 'open' ? undefined : hostPort(host, port),
  };
}
