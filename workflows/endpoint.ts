import type { Site } from '../cluster/site.ts';
import type { Node } from '../cluster/spec.ts';
import type { Operation } from './engine/operation.ts';
import type { Mode } from './engine/step.ts';

export async function endpoint(op: Operation, site: Site, node: Node, mode?: Mode): Promise<void> {
  if (site.settings.virtualIp) await op.step(node, 'endpoint', (run) => run.on(node, 'endpoint', site, node), mode);
}
