import type { Read } from '../activities/contract.ts';
import type { Change } from '../cluster/plan.ts';
import type { Cluster } from '../cluster/spec.ts';
import type { Survey } from '../cluster/survey.ts';

/** The plan's changes of the phases `addon/custom` and `kubelet-serving`. */
export function addonChanges(_read: Read, _cluster: Cluster, _survey: Survey): Promise<Change[]> {
  return Promise.resolve([]);
}
