import type { ClusterConfiguration, Settings } from '../spec.ts';
import type { Documents } from './documents.ts';

export const virtualIpFields = {};

export function readVirtualIp(_documents: Documents, _kubeadm: ClusterConfiguration): Pick<Settings, 'virtualIp'> {
  return {};
}
