// Which cluster an activity is called for.
import { z } from 'zod';

const named = z.object({ cluster: z.string() });

/** A call is sealed to its workflow's id, which names the cluster. Only a rollout's calls name it themselves. */
export function clusterOfCall(workflowId: string, first: unknown): string {
  const [kind, name = ''] = workflowId.split('/');
  return kind === 'slipway-fleet' ? (named.safeParse(first).data?.cluster ?? '') : name;
}
