// What a worker does beside running workflows: it keeps the Schedules, and looks at each cluster for the metrics.
import { setTimeout as sleep } from 'node:timers/promises';
import type { ActivityDeps } from '../../activities/runtime/run.ts';
import type { Env } from '../../cluster/env.ts';
import { messageOf } from '../../cluster/problem.ts';
import { TemporalConnection } from '../server/connection.ts';
import { hostReader } from './reader.ts';
import { keepSchedules, schedulesDigest } from './schedules.ts';
import { ServedFile } from './served-file.ts';
import type { Log } from './telemetry.ts';
import { type Vitals, vitalsOf } from './vitals.ts';

const VITALS_EVERY_MS = 5 * 60_000;
const TURN_MS = 2000;

export interface Kept {
  file: ServedFile;
  queueKey: string;
  taskQueue: string;
  /** Changes when an operation has ended. */
  lastOperation?: string;
}

export interface UpkeepSetup {
  env: Env;
  log: Log;
  signal: AbortSignal;
  vitals: Map<string, Vitals>;
  clusters: () => Kept[];
  link(): TemporalConnection;
  depsFor(file: ServedFile): ActivityDeps;
}

async function eachTurn({ signal, clusters }: UpkeepSetup, work: (kept: Kept) => Promise<void>): Promise<void> {
  while (!signal.aborted) {
    for (const kept of clusters()) if (!AbortSignal.any([signal]).aborted) await work(kept);
    await sleep(TURN_MS, undefined, { signal }).catch(() => undefined);
  }
}

/** Only when its own file or queue changes, so that workers of two builds do not take the Schedules from each other. */
function keepAllSchedules(setup: UpkeepSetup): Promise<void> {
  const [done, faults] = [new Map<string, string>(), new Map<string, string>()];
  return eachTurn(setup, async ({ file: { cluster }, queueKey, taskQueue }) => {
    const { name } = cluster;
    const wanted = schedulesDigest(cluster, taskQueue);
    if (done.get(name) === wanted) return;
    try {
      const schedules = await keepSchedules(setup.link(), cluster, queueKey, taskQueue);
      done.set(name, wanted);
      if (schedules.length > 0) setup.log('info', 'schedules changed', { cluster: name, schedules });
    } catch (error) {
      const reason = messageOf(error);
      if (faults.get(name) !== reason && !setup.signal.aborted)
        setup.log('error', 'schedules not kept', { cluster: name, reason });
      faults.set(name, reason);
    }
  });
}

/** One cluster at a time, so that it never crowds out an operation. One with a short schedule is looked at as often. */
function keepVitals(setup: UpkeepSetup): Promise<void> {
  const { vitals, env } = setup;
  const operations = new Map<string, string | undefined>();
  return eachTurn(setup, async ({ file, lastOperation }) => {
    const { name, cluster } = file;
    for (const known of vitals.keys())
      if (!setup.clusters().some((each) => each.file.name === known)) vitals.delete(known);
    const periods = Object.values(cluster.schedules ?? {}).flatMap((each) =>
      'seconds' in each ? each.seconds * 1000 : [],
    );
    const isFresh = Date.now() - (vitals.get(name)?.checkedAt ?? 0) < Math.min(VITALS_EVERY_MS, ...periods);
    if (isFresh && operations.get(name) === lastOperation) return;
    operations.set(name, lastOperation);
    const hosts = hostReader(setup.depsFor(file), name, env);
    vitals.set(name, await vitalsOf({ cluster, read: hosts.read }, setup.link()).finally(() => hosts.close()));
  });
}

/** Until the signal. */
export const keepUp = (setup: UpkeepSetup) => Promise.all([keepAllSchedules(setup), keepVitals(setup)]);
