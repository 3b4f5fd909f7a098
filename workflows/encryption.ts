import type { Applying, Work } from './work.ts';

export async function encryptSecrets(_op: Applying, _work: Work): Promise<void> {
  await Promise.resolve();
}
