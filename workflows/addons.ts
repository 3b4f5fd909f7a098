import type { Node } from '../cluster/spec.ts';
import type { Applying, Work } from './work.ts';

export async function installAddons(_op: Applying, _work: Work, _working: Node[]): Promise<void> {
  await Promise.resolve();
}
