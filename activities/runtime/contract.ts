// How workflows and the client call activities.
import type { Contact } from '../../cluster/site.ts';
import type { Cluster } from '../../cluster/spec.ts';
import type * as all from '../all.ts';
import type { Attempt } from './attempt.ts';

export type Name = keyof typeof all;
export type Args<K extends Name> = Parameters<(typeof all)[K]> extends [Attempt, ...infer Rest] ? Rest : never;
export type Result<K extends Name> = ReturnType<(typeof all)[K]> extends Promise<infer T> ? T : never;

/** Every activity's first argument, from which its Attempt is made. */
export interface Call {
  contact: Contact;
  operation: string;
  /** 0 until the operation has claimed the cluster. */
  epoch: number;
  /** Done first, under the same token, which saves an activity of its own. Its result is dropped. */
  before?: { name: Name; args: Args<Name> };
  /** The workflow run that made the call, and when. Absent outside Temporal. */
  issued?: { run: string; at: number };
}

export interface Reply<T> {
  value: T;
  changed: string[];
}

/** Runs an activity that only reads or adds to the audit trail, outside any operation. */
export type Read = <K extends Name>(contact: Contact, name: K, ...args: Args<K>) => Promise<Result<K>>;

/** A cluster file, and the means to look at its hosts. */
export interface ClusterReader {
  cluster: Cluster;
  read: Read;
}
