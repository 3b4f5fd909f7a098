// A member at a new address: its etcd member and its Node.
import { GO, type Verdict } from '../../cluster/problem.ts';
import type { Site } from '../../cluster/site.ts';
import type { Node } from '../../cluster/spec.ts';
import { peerUrl } from '../../render/static-pods.ts';
import { etcd } from '../etcd/member.ts';
import { type Attempt, until, wait } from '../runtime/attempt.ts';
import { apiOf, etcdOf } from '../runtime/clients.ts';
import { assertClaim } from '../state/claim.ts';
import { findNode } from './nodes.ts';

/** Through any member that has a quorum. It goes by name, as the membership still has the former address. */
async function announce(at: Attempt, site: Site, node: Node): Promise<Verdict> {
  const dial = await etcdOf(at, site);
  const url = peerUrl(node.address);
  for (const { address } of site.controlPlane) {
    const client = dial(address);
    if (!(await client.status().catch(() => undefined))?.healthy) continue;
    const member = (await client.members()).find(({ name }) => name === node.name);
    if (!member)
      return {
        verdict: 'refuse',
        name: 'Move',
        reason: `etcd has no member ${node.name}.`,
        remedy: `Run \`slipway remove ${node.name}\`, then apply.`,
      };
    if (member.peerUrls.join() === url) return GO;
    await assertClaim(at);
    await client.update(member.id, url);
    at.did(`moved etcd member ${node.name} to ${url}`);
    return GO;
  }
  return wait(
    'Quorum',
    `etcd has no quorum to take the new address of ${node.name}.`,
    'Check that the members reach each other on port 2380.',
  );
}

/** The others are told first if they can be. Where the quorum needs this member, it must run before they can. */
export async function moveMember(at: Attempt, site: Site, node: Node): Promise<void> {
  await at.uninterrupted(`the move of etcd on ${node.name}`, async () => {
    await announce(at, site, node);
    await etcd(at, site, node);
    await until(at, site.settings.timeouts.etcdAPICall, () => announce(at, site, node));
  });
}

export async function awaitNodeAddress(at: Attempt, site: Site, { name, address }: Node): Promise<void> {
  const api = await apiOf(at, site);
  await until(at, site.settings.timeouts.tlsBootstrap, async () =>
    (await findNode(api, name))?.addresses.includes(address)
      ? GO
      : wait(
          'NodeAddress',
          `Node ${name} does not report ${address} yet.`,
          'Check that no kubeletArgs of the host set node-ip, and read `journalctl -u kubelet`.',
        ),
  );
}
