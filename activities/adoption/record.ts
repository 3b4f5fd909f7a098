import { HOST_RECORD } from '../../cluster/paths.ts';
import { Failure } from '../../cluster/problem.ts';
import type { HostRecord } from '../../cluster/records.ts';
import { isOwnCa } from '../../cluster/rotation.ts';
import { isControlPlane, type Site } from '../../cluster/site.ts';
import { componentsOf, type Node } from '../../cluster/spec.ts';
import { inputsDigest } from '../resources/manifest.ts';
import { type Attempt, readFile } from '../runtime/attempt.ts';
import { hostRecordOf, recordFile } from '../state/records.ts';
import { readInstallation } from './installation.ts';

/** Marks a host that kubeadm joined as this cluster's. Nothing else on it changes. */
export async function adoptHost(at: Attempt, site: Site, node: Node, cluster: HostRecord['cluster']): Promise<void> {
  if ((await readFile(at, HOST_RECORD)) !== undefined) return;
  const { ca, name } = await readInstallation(at);
  if (!isOwnCa(ca, site) || name !== node.name) {
    const reason = `It is no longer the node ${node.name} of this cluster.`;
    throw new Failure('outdated', { name: 'Adoption', reason, remedy: 'Run `slipway apply` again.' });
  }
  const components = isControlPlane(node) ? componentsOf(site.settings) : [];
  const digests = components.map(
    async (component) => [component, await inputsDigest(at, site, node, component)] as const,
  );
  const adopted = { kubelet: true, inputs: Object.fromEntries(await Promise.all(digests)) };
  const record = { ...hostRecordOf(site.settings, node, cluster, true), adopted };
  await at.change.write([recordFile(HOST_RECORD, record)]);
  at.did(HOST_RECORD);
}
