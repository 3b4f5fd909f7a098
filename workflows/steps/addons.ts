// The kubelets' serving certificates, the file's addons in their order, and then whatever has left the file.
import type { ApiAccess } from '../../activities/custom-addons/connection.ts';
import { servingNode } from '../../cluster/kubelet-setting.ts';
import type { Contact } from '../../cluster/site.ts';
import type { Node } from '../../cluster/spec.ts';
import type { Run } from '../runtime/operation.ts';
import { mayDisrupt } from '../runtime/turns.ts';
import type { Applying, Work } from './work.ts';

const PRUNE_SECONDS = 300;

export async function installAddons(op: Applying, work: Work, working: Node[]): Promise<void> {
  const { cluster, objects, removals, basis } = op.input;
  const { addons = [] } = cluster;
  const site = op.site();
  const changed = working.filter((node) => work.done.has(node.address) && work.planOf(node)?.action !== 'none');
  await approveServing(op, work, working, changed);

  if (objects.includes('addon/custom')) {
    if (basis.version !== undefined) await mayDisrupt(op, cluster.rollout.windows);
    for (const addon of addons) {
      const deleted = 'chart' in addon ? removals.deleted : [];
      await onOperator(op, `addon/custom/${addon.name}`, addon.timeoutSeconds, (run, here, route) =>
        run.on(here, 'installAddon', route, addon, deleted),
      );
    }
    if (removals.deleted.length + removals.left.length > 0) {
      await onOperator(op, 'addon/prune', PRUNE_SECONDS, (run, here, route) =>
        run.on(here, 'pruneAddons', route, removals),
      );
    }
  }

  if (site.settings.network !== 'none' || addons.length === 0 || !work.allows('addon/custom')) return;
  const done = working.filter(({ address }) => work.done.has(address));
  const names = (objects.includes('addon/custom') ? done : changed).map(({ name }) => name);
  if (names.length > 0) await op.anywhere(undefined, 'pod-network').awaitPodNetwork(site, names);
}

async function approveServing(op: Applying, work: Work, working: Node[], changed: Node[]): Promise<void> {
  const site = op.site();
  const asking = (nodes: Node[]) => nodes.flatMap((node) => servingNode(site.settings, node) ?? []);
  const awaited = asking(changed).map(({ name }) => name);
  if (!work.allows('kubelet-serving') || (awaited.length === 0 && !op.input.objects.includes('kubelet-serving')))
    return;
  await op.anywhere(undefined, 'kubelet-serving').approveServing(site, asking(working), awaited);
}

/**
 * A step on the operator's executor, where the files are. It reaches the API through any control-plane host that can
 * serve: over SSH, or else at the endpoint with a certificate from that host's worker.
 */
function onOperator(
  op: Applying,
  phase: string,
  waitSeconds: number,
  body: (run: Run, here: Contact, route: ApiAccess) => Promise<void>,
): Promise<void> {
  const site = op.site();
  return op.step(undefined, phase, (run) =>
    run.withServer(async (node) => {
      const here = { ...node, queue: undefined };
      const pass =
        node.queue === undefined
          ? undefined
          : await run.on(node, 'signAddonKey', site, await run.on(here, 'addonKey'), waitSeconds);
      await body(run, here, { site, pass });
    }),
  );
}
