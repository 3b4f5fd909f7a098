// kubeadm writes the kubelet's and kube-proxy's configuration with every unset field spelled out. This finds what
// was really set.
import type { FoundKubelet } from '../../cluster/adoption.ts';
import { canonical, isObject, type Json, type JsonObject } from '../../cluster/json.ts';
import type { Argument, Node, Patch, Settings } from '../../cluster/spec.ts';
import { byName, flagValue } from '../flags.ts';
import { defaultFlags, hostConfiguration } from '../kubelet.ts';
import { patchBetween } from './manifest.ts';

/** The fields of kube-proxy for which a zero or false differs from no value. The kubelet's are written only if set. */
const PROXY_ZEROS = /^(maxPerCore|min|masqueradeBit|localhostNodePorts|oomScoreAdj|tcp(Established|CloseWait)Timeout)$/;
/** Maps of the user's own keys. */
const FREE_MAPS = /^(featureGates|eviction[A-Z].*|(kube|system|qos)Reserved)$/;

/** With `zeros`, 0 and false count as unset too. */
export function setFields(config: JsonObject, zeros: boolean): JsonObject {
  const fields = Object.entries(config).flatMap(([name, given]): [string, Json][] => {
    const value = isObject(given) && !FREE_MAPS.test(name) ? setFields(given, zeros || name === 'logging') : given;
    if (value === undefined || value === null || canonical(value) === '{}') return [];
    const zero = value === '0s' || (zeros && (value === 0 || value === '0' || value === false));
    // An empty resolvConf turns the host's resolver off.
    return (zero && !PROXY_ZEROS.test(name)) || (value === '' && name !== 'resolvConf') ? [] : [[name, value]];
  });
  return Object.fromEntries(fields);
}

/** The fields that differ from `defaults`. */
export function beyond(config: JsonObject, defaults: JsonObject): JsonObject {
  const fields = Object.entries(config).flatMap(([name, value]): [string, Json | undefined][] => {
    const usual = defaults[name];
    const own = isObject(value) && isObject(usual) ? beyond(value, usual) : value;
    return canonical(own) === canonical(usual) || canonical(own) === '{}' ? [] : [[name, own]];
  });
  return Object.fromEntries(fields);
}

/** Flags that Slipway sets by itself, or that only name what it finds out anyway. */
const IMPLIED = ['container-runtime-endpoint', 'hostname-override', 'pod-infra-container-image'];

function ownFlags(settings: Settings, node: Node, flags: Argument[]): Argument[] {
  const usual = defaultFlags(settings, node);
  return flags.filter(({ name, value }) => !IMPLIED.includes(name) && usual[name] !== value).sort(byName);
}

/** What the host's kubelet has that the node's rendered files lack. */
export function kubeletEdits(
  settings: Settings,
  node: Node,
  found: FoundKubelet,
): { kubeletArgs?: Argument[]; patches: Patch[] } {
  const comparable = (config: JsonObject) => setFields({ ...config, containerRuntimeEndpoint: undefined }, false);
  const patch = patchBetween(comparable(hostConfiguration(settings, node)), comparable(found.config), false);
  const flags = ownFlags(settings, node, found.flags);
  const same = canonical(flags) === canonical(ownFlags(settings, node, node.kubeletArgs));
  return {
    kubeletArgs: same ? undefined : flags,
    patches: patch ? [{ target: 'kubeletconfiguration', type: 'merge', patch }] : [],
  };
}

export function criSocketIn(flags: Argument[], ...configs: JsonObject[]): string | undefined {
  const given = [
    flagValue(flags, 'container-runtime-endpoint'),
    ...configs.map((each) => each.containerRuntimeEndpoint),
  ];
  return given.filter((socket) => typeof socket === 'string').find(Boolean);
}
