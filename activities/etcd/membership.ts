// etcd's live membership, and the gate that every restart on a control-plane host passes just before it acts.
import { setTimeout as sleep } from 'node:timers/promises';
import type { EtcdMember, Membership } from '../../cluster/etcd.ts';
import { mayTakeDown } from '../../cluster/gates/quorum.ts';
import { CLUSTER_RECORD } from '../../cluster/paths.ts';
import { Failure, GO, SILENCE_REMEDY, type Verdict } from '../../cluster/problem.ts';
import { isControlPlane, type Site } from '../../cluster/site.ts';
import type { Node } from '../../cluster/spec.ts';
import { peerUrl } from '../../render/static-pods.ts';
import { externalMembers } from '../external-etcd/members.ts';
import { apiIsReady } from '../resources/swap.ts';
import { type Attempt, until, wait } from '../runtime/attempt.ts';
import { etcdOf } from '../runtime/clients.ts';
import { clusterRecordIn } from '../state/records.ts';

export function addressOf({ peerUrls: [url = ''] }: EtcdMember): string {
  return new URL(url).hostname.replace(/^\[|\]$/g, '');
}

/** Empty if no member answers. The list comes from a healthy member where there is one: only its view is current. */
async function membersSeen(at: Attempt, site: Site, patient = false): Promise<Membership> {
  const etcd = await etcdOf(at, site);
  const ask = (address: string) =>
    etcd(address)
      .status(patient)
      .catch(() => undefined);
  const addresses = new Set([at.contact.address, ...site.controlPlane.map(({ address }) => address)]);
  const statuses = new Map([...addresses].map((address) => [address, ask(address)]));
  const listFrom = (healthy: boolean) =>
    Promise.any(
      [...statuses].map(async ([address, status]) => {
        if ((await status)?.healthy !== healthy) throw new Error('Not this one.');
        return etcd(address).members();
      }),
    );
  const members = await listFrom(true)
    .catch(() => listFrom(false))
    .catch(() => []);
  return Promise.all(
    members.map(async (member) => {
      const status = await (statuses.get(addressOf(member)) ?? ask(addressOf(member)));
      const healthy = status?.id === member.id && status.healthy;
      const leader = healthy && status.leader === member.id;
      return { ...member, healthy, leader, alarms: status?.alarms, dbBytes: status?.dbBytes, slow: status?.slow };
    }),
  );
}

export async function observeEtcd(at: Attempt, site: Site, patient = false): Promise<Membership> {
  const { external } = site.settings.kubeadm.etcd;
  if (external) return externalMembers(at, external, patient);
  const membership = await membersSeen(at, site, patient);
  if (membership.length > 0) return membership;
  throw new Failure('transient', {
    name: 'Etcd',
    reason: 'No etcd member answers.',
    remedy: SILENCE_REMEDY,
  });
}

/** How often in a row this host's member must look down before that lets it restart beside another that is down. */
const SIGHTINGS = 3;

/** Passes at once if all voters are healthy. One slow answer must not make a healthy member count as down. */
async function quorumVerdict(at: Attempt, site: Site, node: Node): Promise<Verdict> {
  for (let observed = 1; ; observed++) {
    const membership = await membersSeen(at, site);
    // No member answers, this host's included: it is down, and restarting it is the repair.
    // One that is moving still has its former address there.
    const own = membership.find(({ name }) => name === node.name)?.peerUrls[0] ?? peerUrl(node.address);
    const verdict = membership.length === 0 ? GO : mayTakeDown(membership, own);
    const othersUp = membership.every((member) => member.healthy || member.learner || member.peerUrls.includes(own));
    if (verdict.verdict !== 'go' || (othersUp && membership.length > 0) || observed === SIGHTINGS) return verdict;
    await sleep(at.pollMs * 2, undefined, { signal: at.signal });
  }
}

/** Whether the file's other control-plane hosts have all yet to join. */
async function isAlone(at: Attempt, site: Site, node: Node): Promise<boolean> {
  if (!site.settings.kubeadm.etcd.external)
    return (await membersSeen(at, site)).filter(({ learner }) => !learner).length === 1;
  const others = clusterRecordIn(await at.host.read([CLUSTER_RECORD]))?.members.filter(
    (member) => isControlPlane(member) && member.joined && member.address !== node.address,
  );
  return others?.length === 0;
}

/** A working API server is not restarted while it is the only one that works of several. */
async function apiVerdict(at: Attempt, site: Site, node: Node): Promise<Verdict> {
  const others = site.controlPlane.filter(({ address }) => address !== node.address);
  if (others.length === 0 || !(await apiIsReady(at, node))) return GO;
  for (const other of others) if (await apiIsReady(at, other)) return GO;
  if (await isAlone(at, site, node)) return GO;
  return wait(
    'LastApiServer',
    `The API server on ${node.name} is the only one that is ready.`,
    'Repair another control-plane host first; `slipway plan` shows what is wrong with it.',
  );
}

/** Waits until this host's API server, and with `etcd` its member too, may go down. */
export function mayRestart(at: Attempt, site: Site, node: Node, { etcd }: { etcd: boolean }): Promise<void> {
  return until(at, site.settings.timeouts.etcdAPICall, async () => {
    const api = await apiVerdict(at, site, node);
    return etcd && !site.settings.kubeadm.etcd.external && api.verdict === 'go' ? quorumVerdict(at, site, node) : api;
  });
}
