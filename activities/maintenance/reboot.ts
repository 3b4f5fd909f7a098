// A host records which boot is to end, and only that boot is ever asked to. So a round reboots it exactly once.
import { KUBELET_UNIT } from '../../cluster/paths.ts';
import { Failure, GO } from '../../cluster/problem.ts';
import { isControlPlane, type Site } from '../../cluster/site.ts';
import { componentsOf, type Node } from '../../cluster/spec.ts';
import { halt } from '../resources/swap.ts';
import { type Attempt, until, wait } from '../runtime/attempt.ts';
import { AWAY_SECONDS, awayVerdict } from './away.ts';
import { mayMaintain } from './health.ts';
import { COMMAND_MS, REBOOT } from './host-scripts.ts';
import { turnFile, turnIn } from './records.ts';
import { idleVerdict } from './script.ts';

/** Returns the boot that is to end. */
async function announce(at: Attempt, site: Site, node: Node, round: string): Promise<string> {
  await until(at, AWAY_SECONDS, () => idleVerdict(at));
  await mayMaintain(at, site, node);
  const [turn, { bootId }] = await Promise.all([turnIn(at, round), at.host.facts()]);
  await at.change.write([turnFile({ ...turn, leavesBoot: bootId })]);
  // A shutdown ends all pods at once, or after the network. This way clients move on, and etcd hands over its lead.
  if (isControlPlane(node)) await halt(at, node, componentsOf(site.settings));
  return bootId;
}

async function request(at: Attempt, node: Node, boot: string): Promise<void> {
  const { code, output } = await at.change.script(REBOOT, { LEAVES_BOOT: boot }, COMMAND_MS);
  // Above 128, a signal ended it, as the shutdown does.
  if (code === 0 || code > 128) return;
  if (isControlPlane(node)) await at.change.service(KUBELET_UNIT, 'restart');
  throw new Failure('refused', {
    name: 'Reboot',
    reason: '`systemctl reboot` was turned down.',
    remedy:
      '`systemd-inhibit --list` on the host shows what blocks it. Retry afterwards, or reboot it by hand and retry.',
    evidence: output.trimEnd().split('\n'),
  });
}

/** Returns the new boot's id. */
export async function rebootHost(at: Attempt, site: Site, node: Node, round: string): Promise<string> {
  const recorded = (await turnIn(at, round)).leavesBoot;
  const old = recorded ?? (await announce(at, site, node, round));
  let [boot, requested] = [old, false];
  await until(at, AWAY_SECONDS, async () => {
    try {
      boot = (await at.host.facts()).bootId;
    } catch (error) {
      return awayVerdict(error);
    }
    if (boot !== old) return GO;
    try {
      if (!requested && recorded !== undefined) await mayMaintain(at, site, node);
      if (!requested) await request(at, node, old);
      requested = true;
    } catch (error) {
      // The reply is often lost to the shutdown. If the request was lost instead, the next look repeats it.
      if (error instanceof Failure && error.kind === 'transient') return awayVerdict(error);
      throw error;
    }
    const remedy = '`systemctl list-jobs` on the host shows what its shutdown waits for. Retry once it is back.';
    return wait('Reboot', 'The host has not gone down yet.', remedy);
  });
  at.did(`rebooted into boot ${boot}`);
  return boot;
}
