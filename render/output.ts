// What the renderers give. access/ declares the same shapes, since neither folder may import the other.
import type { JsonObject } from '../cluster/json.ts';

export interface File {
  path: string;
  content: string;
  /** Permission bits. */
  mode: number;
}

/** Where clients reach the API. An IPv6 host has no brackets. */
export interface Endpoint {
  host: string;
  port: number;
}

export interface ApiObject extends JsonObject {
  apiVersion: string;
  kind: string;
  metadata: JsonObject & { name: string; namespace?: string };
}

export const SYSTEM_NAMESPACE = 'kube-system';

export function configMap(name: string, data: Record<string, string>, metadata: JsonObject = {}): ApiObject {
  return { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name, namespace: SYSTEM_NAMESPACE, ...metadata }, data };
}
