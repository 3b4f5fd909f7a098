import { z } from 'zod';
import type { Adopted } from '../../cluster/adoption.ts';
import { HOST_RECORD } from '../../cluster/paths.ts';
import type { Attempt } from '../runtime/attempt.ts';
import { hostRecordIn } from '../state/records.ts';

const schema = z.object({
  adopted: z.object({ kubelet: z.boolean(), inputs: z.record(z.string(), z.string()).optional() }).optional(),
});

/** Undefined on a host that Slipway has joined. A member without a record is one that is about to be adopted. */
export async function adoptedState(at: Attempt): Promise<Adopted | undefined> {
  const record = hostRecordIn(await at.host.read([HOST_RECORD]));
  return record ? schema.parse(record).adopted : { kubelet: true };
}
