import { Failure, messageOf } from '../../cluster/problem.ts';
import type { Changes, Runtime, RuntimePod } from '../host.ts';
import type { Shell } from '../transport.ts';
import { deleteAll, locate, refuseOtherMounts, unmountVolumes } from './wipe-files.ts';
import { removePacketRules, removeRoutes } from './wipe-rules.ts';

const PODS_AT_ONCE = 4;
const POD_ROUNDS = 3;

/**
 * Every step looks before it acts, so a wipe that was cut short can be run again. Deleting comes last: while the last
 * folder is there, the host can still be recognised as one that needs wiping. `shell` is fenced.
 */
export async function wipe(
  what: Parameters<Changes['wipe']>[0],
  { shell, runtime }: { shell: Shell; runtime: (criSocket: string) => Runtime },
): Promise<void> {
  const targets = await locate(shell, what);
  await stopUnits(shell, what.units);
  if (what.criSocket !== undefined) await removePods(shell, runtime(what.criSocket));
  await unmountVolumes(shell, targets);
  await refuseOtherMounts(shell, targets);
  await removeRoutes(shell, what.routeProtocol);
  await removePacketRules(shell);
  await deleteAll(shell, targets, what.ifEmpty);
}

async function stopUnits(shell: Shell, units: string[]): Promise<void> {
  // A unit whose file is gone may still be running. systemctl exits 5 for one that it does not know.
  const script = `set -e
    [ -d /run/systemd/system ] || exit 0
    for unit; do
      systemctl stop -- "slipway-resume-\${unit%.service}.timer" 2>/dev/null || true
      systemctl stop -- "$unit" || [ $? = 5 ]
      case $(systemctl is-enabled -- "$unit" 2>/dev/null) in enabled*) systemctl disable -- "$unit" ;; esac
      systemctl reset-failed -- "$unit" 2>/dev/null || true
    done`;
  await shell.run(script, units, { timeoutMs: 5 * 60_000 });
}

/** Releasing a pod's address may need the network's agent, and that the API server: they go after the workloads. */
function turnOf(pod: RuntimePod): number {
  if (pod.annotations['kubernetes.io/config.source'] === 'file') return 2;
  return pod.namespace === 'kube-system' ? 1 : 0;
}

async function removePods(shell: Shell, runtime: Runtime): Promise<void> {
  const errors = new Map<string, string>();
  for (let round = 0; ; round++) {
    const pods = await runtime.pods();
    if (pods.length === 0) return;
    if (round === POD_ROUNDS) {
      throw new Failure('transient', {
        name: 'PodsRemain',
        reason: `Nothing was deleted, because the runtime still has ${pods.length} of its pods.`,
        remedy: "Look at the runtime's log, and remove them with crictl rmp --force.",
        evidence: pods
          .slice(0, 20)
          .map((pod) => `${pod.namespace}/${pod.name}: ${errors.get(pod.id) ?? 'still there'}`),
      });
    }
    for (const turn of [0, 1, 2]) {
      const due = pods.filter((pod) => turnOf(pod) === turn);
      while (due.length > 0) {
        // The runtime knows nothing of fencing, so a superseded wipe is stopped here.
        await shell.run(':');
        const removals = due.splice(0, PODS_AT_ONCE).map(({ id }) => {
          return runtime.removePod(id).catch((error: unknown) => errors.set(id, messageOf(error)));
        });
        await Promise.all(removals);
      }
    }
  }
}
