// Which instance of a static pod runs on a host, and whether it is healthy. None of this asks the API server.
//
// A manifest carries `slipway.io/revision: DIGEST.NONCE`. The digest covers the certificates that the component loads,
// so a renewal changes the manifest. The nonce is new at each write, so only the pod made from this very write
// carries it, and the old pod can never be mistaken for the new one.
import { randomBytes } from 'node:crypto';
import { parse } from 'yaml';
import { z } from 'zod';
import type { FileToWrite, RuntimeContainer } from '../../access/host.ts';
import { isObject, type JsonObject } from '../../cluster/json.ts';
import { KUBELET_UNIT } from '../../cluster/paths.ts';
import { GO } from '../../cluster/problem.ts';
import type { Site } from '../../cluster/site.ts';
import type { Component, Node } from '../../cluster/spec.ts';
import { filesReadBy, healthUrl, manifestPath, manifestText } from '../../render/static-pods.ts';
import { type Attempt, complaintOf, until } from '../attempt.ts';
import { etcdOf } from '../clients.ts';
import { sha256 } from '../converge.ts';
import { halt, sandboxesOf } from './swap.ts';

export const REVISION = 'slipway.io/revision';
const LOG_LINES = 15;
/** A component that has exited this often will not come up by waiting. */
const FATAL_EXITS = 3;
/** Longer than a pod's grace period: a kubelet that has started nothing by then is stuck on the old pod. */
const STUCK_MS = 40_000;

export interface Manifest {
  /** Without the revision. */
  pod: JsonObject;
  revision?: string;
  text: string;
  mode: number;
}

function annotated(pod: JsonObject, revision: string | undefined): JsonObject {
  const metadata = isObject(pod.metadata) ? pod.metadata : {};
  const { [REVISION]: _, ...others } = isObject(metadata.annotations) ? metadata.annotations : {};
  const annotations = revision === undefined ? others : { ...others, [REVISION]: revision };
  return {
    ...pod,
    metadata: { ...metadata, annotations: Object.keys(annotations).length > 0 ? annotations : undefined },
  };
}

const revisionSchema = z.object({ metadata: z.object({ annotations: z.object({ [REVISION]: z.string() }) }) });

/** A file that is no YAML map reads as an empty pod, which differs from any wanted one. */
export async function readManifest(
  at: Attempt,
  component: Component,
  path = manifestPath(component),
): Promise<Manifest | undefined> {
  const file = (await at.host.read([path])).get(path);
  if (!file) return undefined;
  let pod: JsonObject = {};
  try {
    pod = z.record(z.string(), z.json()).parse(parse(file.content, { logLevel: 'error' }));
  } catch {
    // Left empty.
  }
  const revision = revisionSchema.safeParse(pod).data?.metadata.annotations[REVISION];
  return { pod: annotated(pod, undefined), revision, text: file.content, mode: file.mode };
}

export async function inputsDigest(at: Attempt, site: Site, component: Component): Promise<string> {
  const paths = filesReadBy(component, site.settings);
  const digests = await at.host.digests(paths);
  return sha256(paths.map((path) => digests.get(path)).join()).slice(0, 16);
}

/** Writing this file makes the kubelet start a new instance. */
export function newRevision(component: Component, pod: JsonObject, digest: string): FileToWrite {
  const content = manifestText(annotated(pod, `${digest}.${randomBytes(4).toString('hex')}`));
  return { path: manifestPath(component), content, mode: 0o600 };
}

export interface Instance {
  /** Newest first. */
  containers: RuntimeContainer[];
  /** Absent when it runs and is healthy. */
  complaint?: string;
  crashing: boolean;
  /** An instance of another revision is still there. */
  blocked: boolean;
}

/** The instance that the manifest on disk describes. */
export async function instanceOf(
  at: Attempt,
  site: Site,
  node: Node,
  component: Component,
  manifest: Manifest,
): Promise<Instance> {
  const sandboxes = await sandboxesOf(at, node, component);
  const own = sandboxes.filter(({ annotations }) => annotations[REVISION] === manifest.revision);
  const containers = (own.find(({ ready }) => ready)?.containers ?? []).filter(({ name }) => name === component);
  const [newest] = containers;
  const blocked = sandboxes.some((pod) => pod.ready && !own.includes(pod));
  if (newest?.state !== 'running') {
    const exited = newest?.state === 'exited';
    const crashing = exited && newest.attempt + 1 >= FATAL_EXITS;
    return { containers, crashing, blocked, complaint: exited ? 'it has exited' : 'the kubelet has not started it' };
  }
  // Until the old instance is gone, it may be the one that answers on the port.
  if (sandboxes.some((pod) => !own.includes(pod) && pod.containers.some(({ state }) => state === 'running'))) {
    return { containers, crashing: false, blocked, complaint: 'the old instance is still running' };
  }
  const complaint =
    component === 'etcd' ? await etcdComplaint(at, site, node) : await complaintOf(at, healthUrl(manifest.pod));
  return { containers, crashing: false, blocked, complaint };
}

async function etcdComplaint(at: Attempt, site: Site, node: Node): Promise<string | undefined> {
  const status = await (
    await etcdOf(at, site)
  )(node.address)
    .status()
    .catch(() => undefined);
  if (!status) return 'it does not answer';
  return status.healthy ? undefined : status.errors.join(', ') || 'it has no leader';
}

/** Waits for the instance of the manifest that is on disk now. */
export async function awaitInstance(at: Attempt, site: Site, node: Node, component: Component): Promise<void> {
  const manifest = await readManifest(at, component);
  if (!manifest) throw new Error(`${manifestPath(component)} is missing.`);
  let containers: RuntimeContainer[] = [];
  let first: string | undefined;
  let stuckAt = Date.now() + STUCK_MS;
  await until(
    at,
    site.settings.timeouts.controlPlaneComponentHealthCheck,
    async () => {
      const instance = await instanceOf(at, site, node, component, manifest);
      containers = instance.containers;
      if (instance.complaint === undefined) return GO;
      if (instance.blocked && Date.now() > stuckAt) {
        stuckAt = Infinity;
        await halt(at, node, [component]);
        await at.change.service(KUBELET_UNIT, 'restart');
      }
      // Exits from before this wait, such as those of earlier reboots, prove nothing about now.
      first ??= containers[0]?.id;
      const fatal = instance.crashing && containers[0]?.id !== first;
      return {
        verdict: fatal ? 'refuse' : 'wait',
        name: 'ComponentHealth',
        reason: `${component} is not up: ${fatal ? 'it keeps exiting' : instance.complaint}.`,
        remedy: 'Read the log lines for the cause. Correct the file and apply it again, or repair the host and retry.',
      };
    },
    () => logOf(at, node, containers[0]),
  );
}

/** The container's own last words, or the kubelet's if it never started one. */
export function logOf(at: Attempt, node: Node, container: RuntimeContainer | undefined): Promise<string[]> {
  return container
    ? at.host.runtime(node.criSocket).log(container.id, LOG_LINES)
    : at.host.journal(KUBELET_UNIT, LOG_LINES);
}
