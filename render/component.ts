// What sets one static pod apart from the others.
import type { JsonObject } from '../cluster/json.ts';
import { isIpv6 } from '../cluster/net.ts';
import type { Argument, ComponentSettings } from '../cluster/spec.ts';
import type { Flags } from './flags.ts';

export type Mount = ComponentSettings['extraVolumes'][number];

export interface ComponentPod {
  flags: Flags;
  extraArgs: Argument[];
  extraEnvs: JsonObject[];
  /** In the container's order. */
  mounts: Mount[];
  requests: Record<string, string>;
  annotations?: Record<string, string>;
  probe: { host?: string; port: number; scheme: 'HTTP' | 'HTTPS' };
  paths: { liveness: string; readiness?: string; startup: string };
}

export function folderMount(name: string, path: string, readOnly: boolean): Mount {
  return { name, hostPath: path, mountPath: path, readOnly, pathType: 'DirectoryOrCreate' };
}

export function loopbackOf(address: string): string {
  return isIpv6(address) ? '::1' : '127.0.0.1';
}

export function isWildcard(address: string): boolean {
  return address === '0.0.0.0' || address === '::';
}

/** An address at which the host itself reaches a server that is bound to this one. */
export function reachable(bindAddress: string): string {
  return isWildcard(bindAddress) ? loopbackOf(bindAddress) : bindAddress;
}
