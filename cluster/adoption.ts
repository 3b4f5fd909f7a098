// What kubeadm has left on a host and in the API, as far as Slipway needs it to take the cluster over.
import type { OperationParams } from './inputs.ts';
import type { JsonObject } from './json.ts';
import type { Change } from './plan.ts';
import { type ClusterRecord, sameSettings } from './records.ts';
import type { Argument, Component, Settings, Taint } from './spec.ts';
import { atLeast } from './versions.ts';

export interface Installation {
  /** The certificate of the CA that its kubelet trusts. */
  ca?: string;
  /** The node name in its kubelet's certificate. */
  name?: string;
  manifests: Partial<Record<Component, JsonObject>>;
  /** Absent unless both of kubeadm's files are there. */
  kubelet?: FoundKubelet;
  /** The names of the kubelet's systemd drop-ins, other than kubeadm's and Slipway's. */
  dropIns: string[];
}

export interface FoundKubelet {
  config: JsonObject;
  flags: Argument[];
  criSocket?: string;
}

export interface KubeadmCluster {
  /** The text of kubeadm's ConfigMaps. */
  documents: { cluster: string; kubelet?: string; kubeProxy?: string };
  /** The addons that are there as kubeadm installed them, and have no other manager. */
  addons: { coredns: boolean; kubeProxy: boolean };
  nodes: FoundNode[];
}

export interface FoundNode {
  name: string;
  addresses: string[];
  controlPlane: boolean;
  /** Its API server's address, which on a host with several may be none of the Node's. */
  advertised?: string;
  /** Those that people have set, and no controller. */
  labels: Record<string, string>;
  taints: Taint[];
}

export interface AdoptParams extends OperationParams {
  /** The cluster's first record, unless it has one by then. */
  record: ClusterRecord;
  /** Addresses. */
  hosts: string[];
  /** Those of them whose labels and taints are already the file's, so that Slipway can call them its own. */
  marked: string[];
}

/** In the record of an adopted host. */
export interface Adopted {
  /** The kubelet is still the one that was found there. */
  kubelet: boolean;
  /** The digests of each component's certificates at the adoption. They stand in for the revision that its manifest lacks. */
  inputs?: Partial<Record<Component, string>>;
}

/** The reason of a change to an API object that Slipway has never written. */
export const KUBEADMS_OWN = 'differs from what kubeadm wrote';

/** Slipway makes it ahead of the release that needs it. */
const EARLY = 'ClusterRoleBinding kubeadm:apiserver-kubelet-client';

/** kubeadm's API objects stay as it wrote them, until the settings behind them change. */
export function beyondKubeadms(changes: Change[], applied: Settings, wanted: Settings): Change[] {
  if (!sameSettings(applied, wanted) || !changes.some(({ reason }) => reason === KUBEADMS_OWN)) return changes;
  return changes.filter(
    ({ what, reason }) => reason !== KUBEADMS_OWN && (what !== EARLY || atLeast(wanted.version, '1.35')),
  );
}

/** The reason for a change to a Node's annotations. Where it is the whole reason, adopting the host makes that change. */
export const ANNOTATE = 'annotate';
