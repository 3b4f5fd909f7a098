// An addon's Deployment or DaemonSet under the user's patches.
import { z } from 'zod';
import { mapIn } from '../cluster/json.ts';
import type { Patch } from '../cluster/spec.ts';
import type { ApiObject } from './output.ts';
import { patched } from './patches.ts';
import { podSpec } from './pod-spec.ts';
import { asStored } from './stored.ts';

const shape = z.object({ spec: z.object({ template: z.object({ spec: podSpec }) }) });

/** No patch changes which object it is. */
export function patchedWorkload(plain: ApiObject, target: Patch['target'], patches: Patch[]): ApiObject {
  const { metadata, ...rest } = asStored(patched(plain, target, patches, shape));
  const { name, namespace } = plain.metadata;
  return { ...rest, apiVersion: plain.apiVersion, kind: plain.kind, metadata: { ...mapIn(metadata), name, namespace } };
}
