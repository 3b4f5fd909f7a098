// Which instance of a static pod runs on a host, and whether it is healthy. None of this asks the API server.
import type { RuntimeContainer } from '../../access/host.ts';
import { LINES_SEARCHED } from '../../cluster/cause.ts';
import { KUBELET_UNIT } from '../../cluster/paths.ts';
import { GO } from '../../cluster/problem.ts';
import type { Site } from '../../cluster/site.ts';
import type { Component, Node } from '../../cluster/spec.ts';
import { healthUrl, manifestPath } from '../../render/static-pods.ts';
import { type Attempt, complaintOf, untilUp } from '../runtime/attempt.ts';
import { etcdOf } from '../runtime/clients.ts';
import { type Manifest, readManifest, REVISION } from './manifest.ts';
import { halt, sandboxesOf } from './swap.ts';

export const READ_THE_LOG =
  'Read the log lines for the cause. Correct the file and apply it again, or repair the host and retry.';
/** A component that has exited this often will not come up by waiting. */
const FATAL_EXITS = 3;
/** Longer than a pod's grace period: a kubelet that has started nothing by then is stuck on the old pod. */
const STUCK_MS = 40_000;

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
  patient = false,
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
    component === 'etcd'
      ? await etcdComplaint(at, site, node, patient)
      : await complaintOf(at, healthUrl(manifest.pod));
  return { containers, crashing: false, blocked, complaint };
}

async function etcdComplaint(at: Attempt, site: Site, node: Node, patient: boolean): Promise<string | undefined> {
  const status = await (
    await etcdOf(at, site)
  )(node.address)
    .status(patient)
    .catch(() => undefined);
  if (!status) return 'it does not answer';
  return status.healthy ? undefined : status.errors.join(', ') || 'it has no leader';
}

/** Waits for the instance of the manifest that is on disk now, and gives its container. */
export async function awaitInstance(
  at: Attempt,
  site: Site,
  node: Node,
  component: Component,
): Promise<RuntimeContainer | undefined> {
  const manifest = await readManifest(at, component);
  if (!manifest) throw new Error(`${manifestPath(component)} is missing.`);
  let containers: RuntimeContainer[] = [];
  let first: string | undefined;
  let stuckAt = Date.now() + STUCK_MS;
  await untilUp(
    at,
    site.settings.timeouts.controlPlaneComponentHealthCheck,
    async () => {
      const instance = await instanceOf(at, site, node, component, manifest);
      containers = instance.containers;
      if (instance.complaint === undefined) return GO;
      if (instance.blocked && Date.now() > stuckAt) {
        stuckAt = Infinity;
        await at.uninterrupted(`the restart of ${component} on ${node.name}`, async () => {
          await halt(at, node, [component]);
          await at.change.service(KUBELET_UNIT, 'restart');
        });
      }
      // Exits from before this wait, such as those of earlier reboots, prove nothing about now.
      first ??= containers[0]?.id;
      const fatal = instance.crashing && containers[0]?.id !== first;
      return {
        verdict: fatal ? 'refuse' : 'wait',
        name: 'ComponentHealth',
        reason: `${component} is not up: ${fatal ? 'it keeps exiting' : instance.complaint}.`,
        remedy: READ_THE_LOG,
      };
    },
    async () =>
      containers[0]
        ? logOf(at, node, containers[0])
        : (await logOf(at, node, undefined)).filter((line) => line.includes(component)),
  );
  return containers[0];
}

/** The container's own last words, or the kubelet's if it never started one. */
export function logOf(at: Attempt, node: Node, container: RuntimeContainer | undefined): Promise<string[]> {
  return container
    ? at.host.runtime(node.criSocket).log(container.id, LINES_SEARCHED)
    : at.host.journal(KUBELET_UNIT, LINES_SEARCHED);
}
