// What a command asks a long-lived worker before it leaves an operation to it.
import type { Addon } from './addons.ts';
import type { Problem } from './problem.ts';

export interface Needs {
  format: 1;
  /** Addresses. */
  hosts: string[];
  /** Those that the plan took from files on the command's machine. */
  kubelets: { version: string; arch: string; sha256: string }[];
  /** All of the file's, if the plan changes any. */
  addons: Addon[];
}

/** What the worker lacks. */
export type Probe = (needs: Needs) => Promise<Problem[]>;
