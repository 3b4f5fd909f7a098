import { z } from 'zod';
import type { Cluster } from '../spec.ts';
import type { ClusterDocument } from './cluster-document.ts';
import type { Located } from './documents.ts';
import type { Surroundings } from './surroundings.ts';

export const addons = z.json();

export function readAddons(
  { value, place }: Located<ClusterDocument>,
  _surroundings: Surroundings,
): Pick<Cluster, 'addons'> {
  if (value.addons !== undefined) {
    place
      .at('addons')
      .error('Addons are not supported in this release.', 'Remove the field, and install them with kubectl or Helm.');
  }
  return {};
}
