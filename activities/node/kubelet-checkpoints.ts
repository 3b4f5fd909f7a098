// The CPU and memory managers' checkpoints. A kubelet exits over one that was written under other settings.
import { parse } from 'yaml';
import { z } from 'zod';
import { canonical, type JsonObject } from '../../cluster/json.ts';
import { KUBELET_DIR } from '../../cluster/paths.ts';
import type { Site } from '../../cluster/site.ts';
import type { Node } from '../../cluster/spec.ts';
import { KUBELET_SETTINGS, kubeletFiles } from '../../render/kubelet.ts';
import type { Difference } from '../resources/converge.ts';
import type { Attempt } from '../runtime/attempt.ts';

/** Each setting is a flag and its field. `shares` count only under a policy other than none. */
const MANAGERS = [
  {
    path: `${KUBELET_DIR}/cpu_manager_state`,
    policy: ['cpu-manager-policy', 'cpuManagerPolicy'],
    shares: [
      ['reserved-cpus', 'reservedSystemCPUs'],
      ['kube-reserved', 'kubeReserved'],
      ['system-reserved', 'systemReserved'],
      ['cpu-manager-policy-options', 'cpuManagerPolicyOptions'],
    ],
  },
  {
    path: `${KUBELET_DIR}/memory_manager_state`,
    policy: ['memory-manager-policy', 'memoryManagerPolicy'],
    shares: [['reserved-memory', 'reservedMemory']],
  },
];

function mapIn(text = ''): JsonObject {
  try {
    return z.record(z.string(), z.json()).parse(parse(text, { logLevel: 'error' }));
  } catch {
    return {};
  }
}

/** Flags win over the configuration, as they do in the kubelet. */
function settingsIn(contentOf: (path: string) => string | undefined) {
  const config = mapIn(contentOf(KUBELET_SETTINGS.config));
  const words = contentOf(KUBELET_SETTINGS.flags)?.split(/[\s"]/) ?? [];
  return ([flag = '', field = '']: string[]) =>
    words.findLast((word) => word.startsWith(`--${flag}=`))?.slice(flag.length + 3) ?? config[field];
}

const policyOf = (value: unknown) => (typeof value === 'string' ? value.toLowerCase() : 'none');

export async function staleCheckpoints(at: Attempt, { settings }: Site, node: Node): Promise<Difference[]> {
  const found = await at.host.read([
    KUBELET_SETTINGS.config,
    KUBELET_SETTINGS.flags,
    ...MANAGERS.map(({ path }) => path),
  ]);
  const rendered = kubeletFiles(settings, node);
  const now = settingsIn((path) => found.get(path)?.content);
  const wanted = settingsIn((path) => rendered.find((file) => file.path === path)?.content);
  return MANAGERS.flatMap(({ path, policy, shares }) => {
    // Where neither side names a policy, /etc/default/kubelet may.
    if (!found.has(path) || (now(policy) ?? wanted(policy)) === undefined) return [];
    const [from, to] = [policyOf(mapIn(found.get(path)?.content).policyName), policyOf(wanted(policy))];
    const moved = to !== 'none' && shares.some((share) => canonical([now(share)]) !== canonical([wanted(share)]));
    if (from === to && !moved) return [];
    const cause = from === to ? 'what is reserved changes' : `the policy changes from ${from} to ${to}`;
    return [{ what: path, reason: `removed, as ${cause}`, drains: true }];
  });
}

/** Running pods keep what the former policy gave them, so they must leave first. */
export async function checkpointsNeedDrain(at: Attempt, site: Site, node: Node): Promise<boolean> {
  return (await staleCheckpoints(at, site, node)).length > 0;
}
