// How a call to an activity is named and routed. Payloads are sealed to the name, so they fit no other call.
import type { Problem } from './problem.ts';

export interface CallId {
  /** Starts with the index of its step and a dot, and is unique within the operation. */
  label: string;
  name: string;
  operation: string;
  /** The task queue of the host worker that runs it. Absent: the operator's own executor does. */
  queue?: string;
}

export function activityIdOf({ label, name, operation, queue = '' }: CallId): string {
  return [label, name, operation, queue].join('|');
}

export function callIdOf(activityId: string): CallId {
  const [label = '', name = '', operation = '', queue] = activityId.split('|');
  return { label, name, operation, queue: queue || undefined };
}

/** It also determines the host's key, so another `generation` shuts out whoever holds the earlier one. */
export function hostQueue(cluster: string, address: string, generation: number): string {
  return `slipway-host/${cluster}/${address}/${generation}`;
}

export const HOST_WORKER_UNIT = 'slipway-worker.service';

/** `found` completes "The host worker on ADDRESS". */
export function hostWorkerProblem(host: string, name: string, found: string): Problem {
  return {
    name,
    host,
    reason: `The host worker on ${host} ${found}.`,
    remedy:
      `Check that the host is up, and read \`journalctl -u ${HOST_WORKER_UNIT}\` on it. ` +
      `\`slipway host-worker install ${host}\` installs or updates it; without SSH, run a new \`host-worker bundle\` there.`,
  };
}
