// The parts of a join, in their order. `apply` and `restore` differ in what they wait for between them.
import type { BackupRef } from '../../cluster/inputs.ts';
import type { Site } from '../../cluster/site.ts';
import type { Node } from '../../cluster/spec.ts';
import type { Operation, Run } from '../runtime/operation.ts';
import { awaitNode } from './await-node.ts';
import { firstFiles } from './files.ts';
import { prepare } from './prepare.ts';
import { network } from './routes.ts';
import { certs, kubeconfig, kubeletCertificate } from './shared.ts';

export async function enlist(
  op: Operation,
  site: Site,
  node: Node,
  prepared = true,
  backup?: BackupRef,
): Promise<void> {
  const { id, name } = op.record;
  await firstFiles(op, site, node, backup);
  if (prepared) await prepare(op, site, node);
  await op.step(node, 'stage', (run) => run.after('enroll', site, node, { id, name }).on(node, 'stage', site, node));
}

/** All that a control-plane host proves itself with. */
export async function credentials(op: Operation, site: Site, node: Node): Promise<void> {
  await certs(op, site, node);
  await kubeconfig(op, site, node);
  await kubeletCertificate(op, site, node);
}

export function startKubelet(op: Operation, site: Site, node: Node): Promise<void> {
  return op.on(node, 'kubelet-start').kubeletStart(site, node);
}

/** From a kubelet that runs to a Node that is Ready. `marked` gives it its labels and taints, and `digest` is for `network`. */
export async function arrive(
  op: Operation,
  site: Site,
  node: Node,
  marked: boolean,
  { registered, digest }: { registered?: () => void; digest?: string } = {},
): Promise<void> {
  const mark = (run: Pick<Run, 'anywhere'>) => run.anywhere('markNode', site, node);
  await awaitNode(op, site, node, 'registered', 'safe', marked ? mark : undefined);
  registered?.();
  // The routes of a large fleet are written once, when all have joined.
  const alone = op.isBatch && !op.record.members.some(({ address, joined }) => address === node.address && joined);
  if (site.settings.network === 'builtin') await network(op, site, node, { alone, digest });
  // An interrupted `remove` may have left it cordoned.
  await awaitNode(op, site, node, 'ready', 'safe', (run) => run.anywhere('uncordon', site, node.name));
}

export async function markJoined(op: Operation, site: Site, node: Node): Promise<void> {
  const { id, name } = op.record;
  await op.on(node, 'joined').markJoined(site, node, { id, name });
  const host = op.hosts.get(node.address);
  if (host) host.member = { ...host.member, joined: true };
}
