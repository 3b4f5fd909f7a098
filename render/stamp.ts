// Has a unit record what it started with, so that a restart is decided by what is running, not by what just changed.
import { RUN } from '../cluster/paths.ts';
import type { File } from './output.ts';
import { execWord, unitPath } from './systemd.ts';

/** Holds the output of sha256sum for those inputs that existed when the unit last started. */
export function stampPath(unit: string): string {
  return `${RUN}/${unit}.started`;
}

export function stampDropInPath(unit: string): string {
  return `${unitPath(unit)}.d/20-slipway.conf`;
}

// The old stamp goes first and the new one appears whole, so a failure can cost a restart but never hide one.
const RECORD = 'rm -f "$0"; mkdir -p "${0%/*}"; sha256sum -- "$@" </dev/null >"$0.new" 2>/dev/null; mv "$0.new" "$0"';

/** A unit that `reloads` records its inputs again after each reload that succeeds. */
export function stampDropIn(unit: string, inputs: string[], { reloads = false } = {}): File {
  const words = [RECORD, stampPath(unit), ...inputs].map(execWord).join(' ');
  // With the dash, the unit starts even if the stamp cannot be written.
  const lines = ['ExecStartPre', ...(reloads ? ['ExecReload'] : [])].map((key) => `${key}=-/bin/sh -c ${words}\n`);
  return { path: stampDropInPath(unit), content: `[Service]\n${lines.join('')}`, mode: 0o644 };
}
