import { isObject, type Json } from './json.ts';
import type { HostSpec, Settings } from './spec.ts';

interface Host {
  settings: Settings;
  spec: HostSpec;
}

/** The value that this host's kubelet will have, as text: a flag beats a patch, which beats the shared setting. */
export function kubeletSetting({ settings, spec }: Host, field: string, flag: string): string | undefined {
  let value: Json | undefined = settings.kubelet[field];
  for (const { target, patch } of spec.patches) {
    if (target !== 'kubeletconfiguration') continue;
    if (isObject(patch) && field in patch) value = patch[field];
    for (const step of Array.isArray(patch) ? patch : []) {
      if (isObject(step) && step.path === `/${field}` && step.op !== 'test') value = step.value;
    }
  }
  const argument = spec.kubeletArgs.findLast(({ name }) => name === flag);
  return argument?.value ?? (value === undefined || value === null ? undefined : JSON.stringify(value));
}

export function kubeletSwitch(host: Host, field: string, flag: string): boolean | undefined {
  const text = kubeletSetting(host, field, flag);
  return text === undefined ? undefined : !/^(false|f|0)$/i.test(text);
}

/** A node whose kubelet asks the cluster for its serving certificate, with the addresses that the file gives it. */
export interface ServingNode {
  name: string;
  addresses: string[];
}

/** Undefined where the kubelet signs its own certificate. */
export function servingNode({ kubelet }: Settings, host: HostSpec & { name: string }): ServingNode | undefined {
  const argument = (name: string) => host.kubeletArgs.findLast((each) => each.name === name)?.value;
  const patched = /serverTLSBootstrap"(?:,"value")?:true/.test(JSON.stringify(host.patches));
  if (kubelet.serverTLSBootstrap !== true && !patched && argument('rotate-server-certificates') !== 'true') {
    return undefined;
  }
  const others = [host.secondAddress ?? [], argument('node-ip')?.split(',') ?? []].flat();
  return { name: host.name, addresses: [host.address, ...others] };
}
