// Changing one host that is in service.
import type { DrainReason } from '../../activities/node/drain.ts';
import { wiped } from '../../cluster/gates/ownership.ts';
import { PHASE_OF_COMPONENT } from '../../cluster/phases.ts';
import { Failure, PUT_BACK } from '../../cluster/problem.ts';
import type { Site } from '../../cluster/site.ts';
import { componentsOf, type HostSpec, type Node, type Rollout } from '../../cluster/spec.ts';
import type { Operation, Run } from '../runtime/operation.ts';
import { Cancelled } from '../runtime/status.ts';
import { awaitNode } from './await-node.ts';
import { endpoint } from './endpoint.ts';
import { sendFiles } from './files.ts';
import { prepare } from './prepare.ts';
import { certs, kubeconfig, kubeletCertificate, preflight } from './shared.ts';
import type { Applying, Work } from './work.ts';

/** A member that did not answer the plan is looked at now, and parks if it still does not. */
export async function identify(op: Operation, spec: HostSpec): Promise<Node> {
  const node = op.hosts.get(spec.address)?.node ?? (await preflight(op, spec));
  if (op.hosts.get(spec.address)?.member.joined) return node;
  throw wiped(spec.address);
}

export async function hook(
  op: Operation,
  site: Site,
  node: Node,
  { hooks }: Rollout,
  when: 'before' | 'after',
): Promise<void> {
  const script = hooks[when];
  if (script) await op.on(node, `hook/${when}`, 'begun').runHook(site, node, when, script);
  if (when === 'before' && hooks.after) await op.on(node, 'hook/owe', 'begun').oweHook();
}

export async function changeControlPlane(op: Applying, work: Work, site: Site, spec: HostSpec): Promise<void> {
  const node = await identify(op, spec);
  const { rollout } = op.input.cluster;
  const renewBefore = op.record.upgrade?.startedAt;
  const components = componentsOf(site.settings).filter((component) => work.needs(node, PHASE_OF_COMPONENT[component]));

  // For a host that the plan did not see.
  if (work.needs(node, 'files')) await sendFiles(op, site, node);
  await hook(op, site, node, rollout, 'before');
  if (work.needs(node, 'endpoint')) {
    // It brings the endpoint's programs.
    if (work.needs(node, 'prepare')) await prepare(op, site, node, 'committed');
    await endpoint(op, site, node, 'committed');
  }
  if (work.needs(node, 'certs')) await certs(op, site, node, renewBefore, 'begun');
  if (work.needs(node, 'kubeconfig')) await kubeconfig(op, site, node, renewBefore, 'begun');
  if (components.length > 0) await op.on(node, 'control-plane', 'committed').controlPlane(site, node, components);
  await hook(op, site, node, rollout, 'after');
}

/**
 * Drains if the kubelet changes minor, or its CPU or memory manager's settings. The node is given back only once its
 * after hook has passed.
 */
export async function changeNode(
  op: Operation,
  work: Pick<Work, 'needs'>,
  site: Site,
  spec: HostSpec,
  rollout: Rollout,
): Promise<void> {
  const node = await identify(op, spec);
  const kubelet = work.needs(node, 'kubelet-start');
  const reasonToDrain = async (run: Run) =>
    (await run.on(node, 'checkpointsNeedDrain', site, node)) ? 'checkpoints' : 'kubelet';
  if (work.needs(node, 'files')) await sendFiles(op, site, node);
  await hook(op, site, node, rollout, 'before');
  if (work.needs(node, 'files')) await op.on(node, 'files', 'begun').plainFiles(site, node);
  if (work.needs(node, 'prepare')) await prepare(op, site, node, 'committed');
  const readyDns = kubelet ? await drain(op, site, node, rollout, reasonToDrain) : 0;
  try {
    if (kubelet) await restartKubelet(op, site, node, rollout, reasonToDrain);
    if (work.needs(node, 'mark-control-plane')) await op.anywhere(node, 'mark-node', 'committed').markNode(site, node);
    await hook(op, site, node, rollout, 'after');
  } catch (error) {
    op.status.progress.left.push(
      `The change to ${node.name} did not finish. If it is still cordoned, it stays so until an \`apply\` does.`,
    );
    throw error;
  }
  if (kubelet) await op.anywhere(node, 'uncordon', 'committed').uncordon(site, node.name);
  await awaitDns(op, site, node, readyDns);
}

type Reason = DrainReason | ((run: Run) => Promise<DrainReason>);

const reasonFor = async (run: Run, why: Reason) => (typeof why === 'string' ? why : why(run));

async function evict(run: Run, site: Site, name: string, rollout: Rollout, why: Reason): Promise<void> {
  await run.anywhere('drain', site, name, rollout.drain, await reasonFor(run, why));
}

/** Gives the number of CoreDNS pods that must be Ready again before the next host's turn. */
export async function drain(
  op: Operation,
  site: Site,
  host: { address: string; name: string },
  rollout: Rollout,
  why: Reason,
): Promise<number> {
  try {
    const check = async (run: Run) =>
      run.anywhere('checkDrain', site, host.name, rollout.drain, await reasonFor(run, why));
    const { due, readyDns } = await op.step(host, 'drain/check', check, 'begun');
    if (due) await op.step(host, 'drain', (run) => evict(run, site, host.name, rollout, why), 'begun');
    return readyDns;
  } catch (error) {
    await op.cleanUp(host, 'uncordon', `${host.name} may still be cordoned.`, (run) =>
      run.anywhere('uncordon', site, host.name),
    );
    throw error;
  }
}

/** It is for the next host's sake, so a host whose wait is cancelled has still finished. */
export async function awaitDns(op: Operation, site: Site, node: Node, ready: number): Promise<void> {
  if (ready === 0) return;
  await op
    .anywhere(node, 'dns-ready', 'begun')
    .awaitDns(site, ready)
    .catch((error: unknown) => {
      if (!(error instanceof Cancelled)) throw error;
    });
}

/** A node whose kubelet was put back takes pods while it is parked, so a retry drains it again. */
async function restartKubelet(op: Operation, site: Site, node: Node, rollout: Rollout, why: Reason): Promise<void> {
  await kubeletCertificate(op, site, node, 0, 'committed');
  let givenBack = false;
  const change = async (run: Run) => {
    if (givenBack) await evict(run, site, node.name, rollout, why);
    givenBack = false;
    await run.on(node, 'changeKubelet', site, node).catch(async (error: unknown) => {
      givenBack = error instanceof Failure && error.problems[0]?.name === PUT_BACK && !rollout.hooks.after;
      if (givenBack) await run.anywhere('uncordon', site, node.name);
      throw error;
    });
  };
  await op.step(node, 'kubelet-start', change, 'committed');
  await awaitNode(op, site, node, 'ready', 'committed');
}
