import type { Commands } from '../command.ts';

export function artifactCommands(_commands: Commands): void {
  return;
}
