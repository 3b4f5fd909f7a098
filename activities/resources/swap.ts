// Replacing static pods without the kubelet's help. A kubelet that has not heard from an API server since it started
// never stops a static pod, and starts no other of the same name, so a changed manifest alone would do nothing.
import { hostPort } from '../../cluster/net.ts';
import { KUBELET_UNIT } from '../../cluster/paths.ts';
import type { Node } from '../../cluster/spec.ts';
import { type Attempt, complaintOf } from '../attempt.ts';

/** Enough for etcd to hand over its leadership, and for the API server to answer what it has begun. */
const GRACE_SECONDS = 3;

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

export async function removeSandboxes(at: Attempt, node: Node, sandboxes: { id: string }[]): Promise<void> {
  await Promise.all(sandboxes.map(({ id }) => at.host.runtime(node.criSocket).removePod(id, GRACE_SECONDS)));
}

/** Stops the kubelet and then these pods, etcd last. Whenever the kubelet starts again, it starts what is on disk. */
export async function halt(at: Attempt, node: Node, components: readonly string[]): Promise<void> {
  await at.change.service(KUBELET_UNIT, 'stop');
  for (const batch of [components.filter((each) => each !== 'etcd'), components.filter((each) => each === 'etcd')]) {
    const sandboxes = (await Promise.all(batch.map((component) => sandboxesOf(at, node, component)))).flat();
    await at.change.assert();
    await removeSandboxes(at, node, sandboxes);
  }
}
