// Turning on the encryption of Secrets. No API server may write what another cannot read, so it takes two rounds:
// the ordinary rollout gives each the key for reading, and only then is each told to write with it.
import { absentFromEncryption } from '../../cluster/encryption.ts';
import { Failure } from '../../cluster/problem.ts';
import { controlPlaneGroup } from '../../cluster/rollout.ts';
import { isControlPlane } from '../../cluster/site.ts';
import type { Node } from '../../cluster/spec.ts';
import { saveRecord } from '../runtime/claim.ts';
import { Skipped } from '../runtime/status.ts';
import { hook } from './change-host.ts';
import { rolling } from './rolling.ts';
import type { Applying, Work } from './work.ts';

/** Every control-plane host of the cluster. It ends the work if one is missing. */
async function allServers(op: Applying): Promise<Node[]> {
  const members = op.record.members.filter(isControlPlane);
  if (members.some(({ address }) => op.skipped.has(address))) {
    op.status.progress.left.push(
      'Secrets are not all encrypted yet, because that needs every control-plane host. Repair or remove the skipped one.',
    );
    throw new Skipped();
  }
  const servers = op.nodes.filter((node) => isControlPlane(node) && node.hold === undefined);
  const absent = members.filter(({ address }) => !servers.some((node) => node.address === address));
  if (absent.length === 0) return servers;
  const refusal = new Failure('refused', ...absent.map(absentFromEncryption));
  return op.step(undefined, 'encryption/check', () => Promise.reject(refusal), 'decisive');
}

/**
 * Sees that a cluster which is turning encryption on has one key, which is then copied with the CAs. A new cluster
 * gets its key with them, and one whose Secrets may be encrypted never gets another.
 */
export async function prepareEncryption(op: Applying, work: Work): Promise<void> {
  const site = op.site();
  const { applied, ca, stage, seed } = op.record;
  if (!site.settings.encryptSecrets || ca === undefined || (applied.encryptSecrets && stage !== 'new')) return;
  if (!site.controlPlane.some((host) => work.needs(host, 'certs', 'control-plane/apiserver'))) return;
  const servers = await allServers(op);
  const maker =
    servers.find(({ address }) => op.hosts.get(address)?.member.joined) ??
    servers.find(({ address }) => address === seed);
  await op.step(undefined, 'encryption/key', async (run) => {
    const held = [];
    for (const node of servers) held.push(await run.on(node, 'findEncryptionKey', site, !applied.encryptSecrets));
    if (maker && !held.includes(true)) await run.on(maker, 'createEncryptionKey', site, false);
  });
}

export async function encryptSecrets(op: Applying, work: Work): Promise<void> {
  const site = op.site();
  const { basis, objects, cluster } = op.input;
  const due = basis.version === undefined || objects.includes('encryption');
  if (!site.settings.encryptSecrets || !due || !work.allows('encryption')) return;

  const servers = await allServers(op);
  const { key, reading } = await op.step(undefined, 'encryption/check', async (run) => {
    const loaded = [];
    for (const node of servers) loaded.push({ node, ...(await run.on(node, 'loadedEncryption', site, node)) });
    const [key = '', ...others] = new Set(loaded.map((each) => each.key));
    if (others.length === 0) return { key, reading: loaded.filter(({ writes }) => !writes).map(({ node }) => node) };
    throw new Failure('refused', {
      name: 'Encryption',
      reason: `The API servers have different keys: ${loaded.map((each) => `${each.key} on ${each.node.name}`).join(', ')}.`,
      remedy: 'Move encryption.yaml away on the hosts whose key no Secret is stored with, and apply again.',
    });
  });
  // From here on a backup holds the key, and a file without the setting is refused.
  if (!op.record.applied.encryptSecrets)
    await saveRecord(op, ({ applied }) => ({ applied: { ...applied, encryptSecrets: true } }));

  await rolling(op, controlPlaneGroup(op.input.cluster, reading, 0), async ({ address }) => {
    const node = reading.find((each) => each.address === address);
    if (!node) return;
    await hook(op, site, node, cluster.rollout, 'before');
    await op.on(node, 'encryption/write', 'committed').encryptWrites(site, node);
    await hook(op, site, node, cluster.rollout, 'after');
  });
  await allServers(op);
  await op.anywhere(undefined, 'encryption/rewrite').rewriteSecrets(site, key);
}
