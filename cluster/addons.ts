// Addons as a spec holds them: paths and digests. Their content stays on the operator's machine.
import type { JsonObject } from './json.ts';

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
