// Addons as a spec holds them: paths and digests. Their content stays on the operator's machine.
import type { JsonObject } from './json.ts';
import type { Change } from './plan.ts';
import type { HostSpec, Settings } from './spec.ts';

interface Entry {
  name: string;
  /** A release's, or that of the manifests that name none. */
  namespace: string;
  wait: boolean;
  timeoutSeconds: number;
  /** Hex SHA-256 of what its files held when the cluster file was read. No path is part of it. */
  digest: string;
}

export interface ManifestAddon extends Entry {
  /** Absolute paths of files and folders. */
  manifests: string[];
}

export interface ChartAddon extends Entry {
  /** An absolute path, an `oci://` address or, with `repo`, a name. */
  chart: string;
  repo?: string;
  version?: string;
  valuesFiles: string[];
  values: JsonObject;
  /** A release of this name that Slipway did not install may be taken over. */
  adopt: boolean;
}

export type Addon = ManifestAddon | ChartAddon;

export const isLocalChart = ({ chart }: Pick<ChartAddon, 'chart'>) => chart.startsWith('/');

/** What of an addon is the same on every machine. */
export function portableAddon(addon: Addon): object {
  return 'chart' in addon ? { ...addon, chart: undefined, valuesFiles: undefined } : { ...addon, manifests: undefined };
}

/** As in `Deployment.apps demo/web`. It is also the object's identity, so it leaves out the API's version. */
export function titleOf(ref: { apiVersion: string; kind: string; namespace?: string; name: string }): string {
  const group = groupOf(ref.apiVersion);
  return `${ref.kind}${group && `.${group}`} ${ref.namespace ? `${ref.namespace}/` : ''}${ref.name}`;
}

export const groupOf = (apiVersion: string) => apiVersion.slice(0, Math.max(0, apiVersion.indexOf('/')));

/** By title. An operation removes nothing else. */
export interface Removals {
  deleted: string[];
  left: string[];
}

export function removalsIn(changes: Change[]): Removals {
  const titles = (fate: Change['removal']) => changes.filter(({ removal }) => removal === fate).map(({ what }) => what);
  return { deleted: titles('deleted'), left: titles('left') };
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
