// One host's spec, from its layers: the kubeadm document for its role, then its pool, then its own entry.
import type { Argument, HostSpec, Patch, Settings, Taint } from '../cluster/spec.ts';
import type { HostEntry, Traits } from './cluster-document.ts';
import type { Registration } from './registration.ts';
import { defaultSsh } from './ssh.ts';
import { isPrepared } from './supply.ts';

const CONTROL_PLANE_TAINT: Taint = { key: 'node-role.kubernetes.io/control-plane', effect: 'NoSchedule' };

export interface Inheritance {
  registration?: Registration;
  /** Whether the registration's name and addresses are this host's. */
  matched: boolean;
  pool?: Traits;
}

/** A flag replaces all of the base's flags of that name. */
export function mergeArguments(base: Argument[], given: Argument[] = []): Argument[] {
  return [...base.filter(({ name }) => !given.some((other) => other.name === name)), ...given];
}

/** Undefined while no layer has spoken. An empty list drops what came before. */
function mergeTaints(base: Taint[] | undefined, given: Taint[] | undefined): Taint[] | undefined {
  if (!given?.length) return given ?? base;
  const all = [...(base ?? []), ...given].map(({ key, value, effect }) => ({
    key,
    ...(value ? { value } : {}),
    effect,
  }));
  return [...new Map(all.map((taint) => [`${taint.key}:${taint.effect}`, taint])).values()];
}

function kubeletPatch({ kubelet = {} }: Traits): Patch[] {
  return Object.keys(kubelet).length > 0 ? [{ target: 'kubeletconfiguration', type: 'merge', patch: kubelet }] : [];
}

export function hostSpec(entry: HostEntry, { registration, matched, pool }: Inheritance, settings: Settings): HostSpec {
  const { address, secondAddress, role } = entry;
  const identity = matched ? registration?.identity : undefined;
  const layers: Traits[] = [registration?.traits ?? {}, { kubeletArgs: identity?.kubeletArgs }, pool ?? {}, entry];
  const name = entry.name?.toLowerCase() ?? identity?.name;
  const hold = entry.hold ?? pool?.hold;
  const criSocket = layers.findLast((layer) => layer.criSocket !== undefined)?.criSocket;
  const marked = role === 'control-plane' && !settings.skipPhases.includes('mark-control-plane');
  const taints = layers.map((layer) => layer.taints).reduce(mergeTaints, undefined);
  return {
    address,
    ...(secondAddress === undefined ? {} : { secondAddress }),
    role,
    ...(name === undefined ? {} : { name }),
    ...(entry.pool === undefined ? {} : { pool: entry.pool }),
    ...(hold === undefined ? {} : { hold }),
    ...(criSocket === undefined ? {} : { criSocket }),
    ...(isPrepared(settings, entry.prepare ?? pool?.prepare) && { prepare: true }),
    ssh: defaultSsh(address),
    labels: { ...pool?.labels, ...entry.labels },
    taints: taints ?? (marked ? [{ ...CONTROL_PLANE_TAINT }] : []),
    kubeletArgs: layers.map((layer) => layer.kubeletArgs).reduce<Argument[]>(mergeArguments, []),
    // One folder of patches often serves all hosts, and kubeadm too gives a worker only the kubelet's.
    patches: layers
      .flatMap((layer) => [...kubeletPatch(layer), ...(layer.patches ?? [])])
      .filter(({ target }) => role === 'control-plane' || target === 'kubeletconfiguration'),
    bindPort: registration?.bindPort ?? 6443,
    imagePullPolicy: registration?.imagePullPolicy ?? 'IfNotPresent',
    ignorePreflightErrors: [...new Set(layers.flatMap((layer) => layer.ignorePreflightErrors ?? []))],
  };
}
