import type { Commands } from '../command.ts';

export function completionCommands(_commands: Commands): void {
  return;
}
