import type { ApplyParams, OperationParams } from '../../cluster/inputs.ts';
import type { Site } from '../../cluster/site.ts';
import type { Node } from '../../cluster/spec.ts';
import type { Operation } from '../runtime/operation.ts';
import type { Mode } from '../runtime/step.ts';

/**
 * Sets the managed endpoint up on a control-plane host, or takes it down where the plan found one that the file has
 * dropped. Hosts go one at a time, so that each finds the address held and can tell whether it hears the holder.
 */
export async function endpoint(
  op: Operation<OperationParams & Partial<Pick<ApplyParams, 'hosts'>>>,
  site: Site,
  node: Node,
  mode?: Mode,
): Promise<void> {
  const planned = op.input.hosts?.some(
    ({ address, phases }) => address === node.address && phases.includes('endpoint'),
  );
  if (!site.settings.virtualIp && !planned) return;
  await op.step(
    node,
    'endpoint',
    (run) => op.locks.holding('endpoint', () => run.on(node, 'endpoint', site, node)),
    mode,
  );
}
