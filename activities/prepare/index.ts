import type { Site } from '../../cluster/site.ts';
import type { Node } from '../../cluster/spec.ts';
import type { Attempt } from '../attempt.ts';
import { converge } from '../converge.ts';
import { preparationResources } from './resources.ts';

export function prepare(at: Attempt, site: Site, node: Node): Promise<void> {
  return converge(at, ...preparationResources(at, site, node));
}
