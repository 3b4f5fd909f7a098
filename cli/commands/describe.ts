import type { Commands } from '../command.ts';

export function describeCommands(_commands: Commands): void {
  return;
}
