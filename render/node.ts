// What is set on a host's Node object.
import type { Node, Settings, Taint } from '../cluster/spec.ts';
import { atLeast } from '../cluster/versions.ts';

export interface NodeMarks {
  labels: Record<string, string>;
  taints: Taint[];
  annotations: Record<string, string>;
}

const CONTROL_PLANE_LABELS = {
  'node-role.kubernetes.io/control-plane': '',
  'node.kubernetes.io/exclude-from-external-load-balancers': '',
};

/** Whether kubeadm looks for the CRI socket in instance-config.yaml, and not in an annotation of the Node. */
export function keepsCriSocketOnHost({ kubeadm, version }: Settings): boolean {
  return kubeadm.featureGates.NodeLocalCRISocket ?? atLeast(version, '1.34');
}

export function nodeMarks(settings: Settings, node: Node): NodeMarks {
  return {
    labels: { ...(node.role === 'control-plane' && CONTROL_PLANE_LABELS), ...node.labels },
    taints: node.taints.map(({ key, value, effect }) => ({ key, ...(value ? { value } : {}), effect })),
    annotations: keepsCriSocketOnHost(settings) ? {} : { 'kubeadm.alpha.kubernetes.io/cri-socket': node.criSocket },
  };
}
