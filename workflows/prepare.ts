import type { Site } from '../cluster/site.ts';
import type { Node } from '../cluster/spec.ts';
import type { Operation } from './engine/operation.ts';
import type { Mode } from './engine/step.ts';

export async function prepare(op: Operation, site: Site, node: Node, mode?: Mode): Promise<void> {
  if (node.prepare) await op.step(node, 'prepare', (run) => run.on(node, 'prepare', site, node), mode);
}
