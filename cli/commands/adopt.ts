import type { Commands } from '../command.ts';

export function adoptCommands(_commands: Commands): void {
  return;
}
