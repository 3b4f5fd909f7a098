// Replacing static pods without the kubelet's help. A kubelet that has not heard from an API server since it started
// never stops a static pod, and starts no other of the same name, so a changed manifest alone would do nothing.
import { parseDuration } from '../../cluster/duration.ts';
import { hostPort } from '../../cluster/net.ts';
import { KUBELET_UNIT } from '../../cluster/paths.ts';
import type { Node } from '../../cluster/spec.ts';
import { type Attempt, complaintOf } from '../runtime/attempt.ts';
import { flagIn, readManifest } from './manifest.ts';

/** Enough for etcd to hand over its leadership, and for the API server to answer what it has begun. */
export const GRACE_SECONDS = 3;
/** A batching audit backend sends what it holds as the server ends. */
const AUDIT_FLUSH_SECONDS = 7;
/** For what is done between stopping the kubelet and starting it. After that, the host starts it by itself. */
const PAUSE_SECONDS = 45;

/** How long the API server that the manifest on disk describes may take to shut down. */
export async function apiGrace(at: Attempt): Promise<number> {
  const manifest = await readManifest(at, 'kube-apiserver');
  const seconds = (flag: string) => Math.max(0, parseDuration(flagIn(manifest, flag) ?? '0') ?? 0);
  const delay = seconds('shutdown-delay-duration') + seconds('shutdown-watch-termination-grace-period');
  return Math.ceil(GRACE_SECONDS + delay + (flagIn(manifest, 'audit-policy-file') ? AUDIT_FLUSH_SECONDS : 0));
}

export function sandboxesOf(at: Attempt, node: Node, name: string) {
  const labels = { 'io.kubernetes.pod.namespace': 'kube-system', 'io.kubernetes.pod.name': `${name}-${node.name}` };
  return at.host.runtime(node.criSocket).pods(labels);
}

export async function apiIsReady(
  at: Attempt,
  { address, bindPort }: Pick<Node, 'address' | 'bindPort'>,
): Promise<boolean> {
  return (await complaintOf(at, `https://${hostPort(address, bindPort)}/readyz`)) === undefined;
}

export async function removeSandboxes(
  at: Attempt,
  node: Node,
  sandboxes: { id: string }[],
  grace = GRACE_SECONDS,
): Promise<void> {
  await Promise.all(sandboxes.map(({ id }) => at.host.runtime(node.criSocket).removePod(id, grace)));
}

/**
 * Stops the kubelet and then these pods, etcd last. Whenever the kubelet starts again, it starts what is on disk. The
 * host sees to that by itself if the caller never does, unless the stop is `forGood`.
 */
export async function halt(
  at: Attempt,
  node: Node,
  components: readonly string[],
  { forGood = false } = {},
): Promise<void> {
  const grace = components.includes('kube-apiserver') ? await apiGrace(at) : GRACE_SECONDS;
  await (forGood ? at.change.service(KUBELET_UNIT, 'stop') : at.change.pause(KUBELET_UNIT, grace + PAUSE_SECONDS));
  for (const batch of [components.filter((each) => each !== 'etcd'), components.filter((each) => each === 'etcd')]) {
    const sandboxes = (await Promise.all(batch.map((component) => sandboxesOf(at, node, component)))).flat();
    await at.change.assert();
    await removeSandboxes(at, node, sandboxes, batch.includes('etcd') ? GRACE_SECONDS : grace);
  }
}
