// A fleet, as the library offers it.
import type { RolloutProgress } from '../../cluster/fleet.ts';
import type { Command } from '../../cluster/operation.ts';
import type { OpenOptions } from '../standalone.ts';
import { FleetClient, type FleetStatus } from './index.ts';
import type { FleetPlan } from './plan.ts';

export type { FleetPlan, FleetStatus, RolloutProgress };

export interface Fleet {
  readonly name: string;
  status(): Promise<FleetStatus>;
  /** `limit` names clusters and waves. */
  plan(limit?: string[]): Promise<FleetPlan>;
  /** Unless it is detached, nothing runs until `follow`, or until a worker serves the fleet. */
  start(plan: FleetPlan, options?: { reason?: string; detach?: boolean; takeOver?: boolean }): Promise<void>;
  /** The open rollout, or else the latest. */
  current(): Promise<RolloutProgress | undefined>;
  steer(command: { command: Command['command']; clusters?: string[]; reason?: string }): Promise<void>;
  follow(
    onProgress?: (progress: RolloutProgress) => void,
    options?: { signal?: AbortSignal; waitForWindow?: boolean; onlyWatch?: boolean },
  ): Promise<RolloutProgress>;
  close(): Promise<void>;
}

/** Reads the file, and connects to nothing yet. Rejects with `InvalidFile`. */
export async function openFleet(file: string, { env = process.env }: OpenOptions = {}): Promise<Fleet> {
  const client = await FleetClient.open(file, { env });
  return {
    name: client.name,
    status: () => client.status(),
    plan: (limit) => client.plan(limit),
    async start(plan, options = {}) {
      await (await client.rollouts()).start(plan, options);
    },
    current: () => client.current(),
    steer: async ({ clusters = [], ...command }) => (await client.rollouts()).steer({ ...command, clusters }),
    follow: async (onProgress = () => undefined, options) => (await client.rollouts()).follow(onProgress, options),
    close: () => client.close(),
  };
}
