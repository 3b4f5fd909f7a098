import type { Site } from '../../cluster/site.ts';
import type { Node } from '../../cluster/spec.ts';
import type { Attempt } from '../attempt.ts';
import { converge } from '../converge.ts';
import { endpointResources } from './resources.ts';

export function endpoint(at: Attempt, site: Site, node: Node): Promise<void> {
  return converge(at, ...endpointResources(at, site, node));
}
