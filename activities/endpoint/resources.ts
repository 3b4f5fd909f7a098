import type { Site } from '../../cluster/site.ts';
import type { Node } from '../../cluster/spec.ts';
import type { Attempt } from '../attempt.ts';
import type { Resource } from '../converge.ts';

export function endpointResources(_at: Attempt, _site: Site, _node: Node): Resource[] {
  return [];
}

export const ENDPOINT_UNITS: string[] = [];
export const ENDPOINT_FILES: string[] = [];
