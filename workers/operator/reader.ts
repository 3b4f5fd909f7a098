import type { Read } from '../../activities/runtime/contract.ts';
import { type ActivityDeps, reader } from '../../activities/runtime/run.ts';
import type { Env } from '../../cluster/env.ts';
import type { HostReads } from './host-reads.ts';

/** Reads hosts over SSH, and those that have a worker through Temporal, which it loads only then. */
export function hostReader(deps: ActivityDeps, cluster: string, env: Env): { read: Read; close(): Promise<void> } {
  const direct = reader(deps);
  let workers: Promise<HostReads> | undefined;
  return {
    read: async (contact, name, ...args) => {
      if (contact.queue === undefined) return direct(contact, name, ...args);
      workers ??= import('./host-reads.ts').then(({ HostReads }) => HostReads.open(cluster, env));
      return (await workers).read(contact, name, args);
    },
    close: async () => (await workers?.catch(() => undefined))?.close(),
  };
}
