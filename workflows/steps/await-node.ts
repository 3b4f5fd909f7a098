// Only the API knows whether a node has arrived, and only its host why it has not. So they are asked in turns.
import { saying } from '../../cluster/cause.ts';
import { cureFor } from '../../cluster/cures.ts';
import { Failure } from '../../cluster/problem.ts';
import type { Site } from '../../cluster/site.ts';
import type { Node } from '../../cluster/spec.ts';
import type { Operation, Run } from '../runtime/operation.ts';
import type { Mode } from '../runtime/step.ts';

/** Eight seconds at the usual pace. */
const turnSeconds = (backoffMs: number) => Math.max(2, (16 * backoffMs) / 1000);

/** `next` follows at once. */
export function awaitNode(
  op: Operation,
  site: Site,
  node: Node,
  stage: 'registered' | 'ready',
  mode?: Mode,
  next?: (run: Pick<Run, 'anywhere'>) => Promise<void>,
): Promise<void> {
  const { tlsBootstrap } = site.settings.timeouts;

  async function attempt(run: Run): Promise<void> {
    let earlier: string | undefined;
    for (let waited = 0; ;) {
      const seconds = Math.min(turnSeconds(op.input.backoffMs), tlsBootstrap - waited);
      const args = [site, node.name, stage, seconds] as const;
      const late = await (next?.(run.after('awaitNode', ...args)) ?? run.anywhere('awaitNode', ...args)).catch(
        (error: unknown) => {
          if (error instanceof Failure && error.kind === 'not-ready') return error.problems[0];
          throw error;
        },
      );
      if (!late) return;
      waited += seconds;
      const over = waited >= tlsBootstrap;
      const { obstacle, server, cause, lines } = await run.on(node, 'examineArrival', site, node);
      if (obstacle && (over || obstacle.name === earlier)) {
        // An endpoint that nobody reaches may yet come up with the cluster.
        const own = over || !server || (await run.anywhere('openPorts', server.host, [server.port])).length > 0;
        if (own) throw new Failure('not-ready', { ...obstacle, host: node.address });
      }
      earlier = obstacle?.name;
      if (!over) continue;
      throw new Failure('not-ready', {
        ...late,
        host: node.address,
        reason: late.reason.replace(/^After [\d.]+ s/, `After ${waited} s`) + saying(cause),
        remedy: cureFor(cause) ?? late.remedy,
        evidence: [...(late.evidence ?? []), ...lines],
      });
    }
  }
  return op.step(node, stage === 'ready' ? 'node-ready' : 'register', attempt, mode);
}
