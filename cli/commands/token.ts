import type { Commands } from '../command.ts';

export function tokenCommands(_commands: Commands): void {
  return;
}
