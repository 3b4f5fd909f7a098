// A backup into a folder of the worker's. It takes no claim, and so runs beside any operation.
import type { BackupInput } from '../cluster/request.ts';
import { assertAuthority, backUp } from './runtime/unattended.ts';

export function backup(input: BackupInput): ReturnType<typeof backUp> {
  assertAuthority(input);
  return backUp(input);
}
