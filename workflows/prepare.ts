import type { ApplyRequest, Request } from '../cluster/inputs.ts';
import type { Site } from '../cluster/site.ts';
import type { Node } from '../cluster/spec.ts';
import type { Operation } from './engine/operation.ts';
import type { Mode } from './engine/step.ts';

const isApply = (request: Request): request is ApplyRequest => 'upgrades' in request;

export async function prepare(op: Operation, site: Site, node: Node, mode?: Mode): Promise<void> {
  if (!node.prepare) return;
  const plans = isApply(op.input) ? op.input.hosts : [];
  const planned = plans.some(({ address, phases }) => address === node.address && phases.includes('prepare'));
  await op.step(node, 'prepare', (run) => run.on(node, 'prepare', site, node, planned), mode);
}
