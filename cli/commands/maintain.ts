import type { Commands } from '../command.ts';

export function maintainCommands(_commands: Commands): void {
  return;
}
