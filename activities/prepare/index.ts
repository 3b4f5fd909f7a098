import { findingsOf } from '../../cluster/gates/preflight-check.ts';
import { RUNTIME_SETTINGS } from '../../cluster/gates/preflight-probes.ts';
import { waive } from '../../cluster/gates/preflight.ts';
import { Failure, type Problem } from '../../cluster/problem.ts';
import type { Site } from '../../cluster/site.ts';
import type { Node } from '../../cluster/spec.ts';
import { passGate } from '../node/kubelet.ts';
import { converge } from '../resources/converge.ts';
import { clearInbox, keptBy } from '../resources/managed-files.ts';
import type { Attempt } from '../runtime/attempt.ts';
import { hasOwnRuntime, settingsNotApplied } from './record.ts';
import { preparation } from './resources.ts';

/** `planned` says that a confirmed plan showed this host's preparation. */
export async function prepare(at: Attempt, site: Site, node: Node, planned: boolean): Promise<void> {
  const { policies, rest } = preparation(at, site, node);
  const differences = await Promise.all(policies.map((each) => each.check(new Set())));
  const due = policies.filter((_, index) => differences[index]?.length);
  const unplanned = planned ? [] : differences.flat();
  if (unplanned.length > 0) {
    throw new Failure('refused', {
      name: 'Unplanned',
      reason: `Preparing the host would change ${unplanned.map(({ what }) => what).join(', ')}, which no plan has shown.`,
      remedy:
        'Make these changes yourself, and retry. If this is an `apply`, you may instead cancel it and run it again.',
      evidence: unplanned.map(({ what, reason }) => `${what}: ${reason}`),
    });
  }
  // Turning swap off or reloading the firewall may stall an etcd member.
  if (due.length > 0) await passGate(at, site, node, () => Promise.resolve(true));
  await converge(at, ...due, ...rest);
  await clearInbox(at, keptBy('containerd', site, node));
}

/** For a member, ahead of the hosts that are about to join. */
export async function openFirewall(at: Attempt, site: Site, node: Node): Promise<void> {
  await converge(at, ...preparation(at, site, node).firewalls);
}

/** For a member, what preflight says of a newcomer whose runtime keeps its own settings. */
export async function runtimeWarnings(at: Attempt, { settings }: Site, node: Node): Promise<Problem[]> {
  if (await hasOwnRuntime(at, node)) return [];
  const unappliedSettings = await settingsNotApplied(at.host, settings, node);
  return waive(findingsOf(RUNTIME_SETTINGS, node.address, { unappliedSettings }), []).warnings;
}
