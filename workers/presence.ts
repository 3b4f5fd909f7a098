// Which local processes are doing something now. A record counts only while its process lives, so `kill -9` leaves
// nothing to wait out or clean up.
import { execFile } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { mkdir, readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { Failure } from '../cluster/problem.ts';
import { hasCode } from './state-file.ts';

const LOCK_PATIENCE_MS = 120_000;

/** Tells a process from a later one with the same pid. Undefined once it has ended, reaped or not. */
export async function birthOf(pid: number): Promise<string | undefined> {
  if (process.platform !== 'linux') return birthByPs(pid);
  try {
    const stat = await readFile(`/proc/${pid}/stat`, 'utf8');
    const [state, ...fields] = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
    const [threads, startTicks] = [fields[16], fields[18]];
    // A killed program shows as a zombie while its other threads still hold its files and ports.
    if (state === 'X' || (state === 'Z' && Number(threads) <= 1)) return undefined;
    const boot = await readFile('/proc/sys/kernel/random/boot_id', 'utf8');
    return `${boot.slice(0, 8)}-${startTicks ?? ''}`;
  } catch (error) {
    if (hasCode(error, 'ENOENT') || hasCode(error, 'ESRCH')) return undefined;
    throw error;
  }
}

async function birthByPs(pid: number): Promise<string | undefined> {
  const env = { PATH: '/bin:/usr/bin', LC_ALL: 'C', TZ: 'UTC' };
  try {
    const { stdout } = await promisify(execFile)('ps', ['-o', 'state=', '-o', 'lstart=', '-p', String(pid)], { env });
    const [state, ...start] = stdout.trim().split(/[\s:]+/);
    return state?.startsWith('Z') ? undefined : start.join('-');
  } catch (error) {
    if (error instanceof Error && 'code' in error && error.code === 1) return undefined;
    throw error;
  }
}

export interface Presence {
  path: string;
  withdraw(): Promise<void>;
}

/** A record is an empty file named `v1.PID.BIRTH.RANDOM`. */
export async function announce(folder: string): Promise<Presence> {
  const birth = (await birthOf(process.pid)) ?? '';
  const path = join(folder, `v1.${process.pid}.${birth}.${randomBytes(4).toString('hex')}`);
  await mkdir(folder, { recursive: true, mode: 0o700 });
  await writeFile(path, '', { mode: 0o600 });
  return { path, withdraw: () => rm(path, { force: true }) };
}

/** The pids behind the live records other than `own`. Removes the dead ones. */
export async function othersPresent(folder: string, own?: Presence): Promise<number[]> {
  const names = await readdir(folder).catch((error: unknown) => {
    if (hasCode(error, 'ENOENT')) return [];
    throw error;
  });
  const pids = [];
  for (const name of names) {
    const [format, pid, birth] = name.split('.');
    const path = join(folder, name);
    if (format !== 'v1' || path === own?.path) continue;
    if ((await birthOf(Number(pid))) === birth) pids.push(Number(pid));
    else await rm(path, { force: true });
  }
  return pids;
}

/** Each contender announces itself before it looks, so of any two at least one sees the other and backs off. */
export async function exclusively<T>(folder: string, work: () => Promise<T>): Promise<T> {
  const deadline = performance.now() + LOCK_PATIENCE_MS;
  for (;;) {
    const own = await announce(folder);
    try {
      const [holder] = await othersPresent(folder, own);
      if (holder === undefined) return await work();
      if (performance.now() > deadline) {
        throw new Failure('transient', {
          name: 'Home',
          reason: `Process ${holder} has held ${folder} for two minutes.`,
          remedy: 'If it is a suspended slipway command, continue it or end it.',
        });
      }
    } finally {
      await own.withdraw();
    }
    await sleep(10 + Math.random() * 60);
  }
}
