// Which local processes are doing something now. A record is a FIFO that its process holds open, so `kill -9` leaves
// nothing to wait out, and it counts in any container that shares the folder.
import { execFile } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { closeSync, constants, openSync } from 'node:fs';
import { mkdir, open, readdir, readFile, readlink, rename, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { Failure } from '../../cluster/problem.ts';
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

/** Another's pid means something only within the same one. */
const pidNamespace = () =>
  readlink('/proc/self/ns/pid').then(
    (name) => name.replace(/\D/g, ''),
    () => '0',
  );

/** A record is named `v1.PID.NAMESPACE.RANDOM`. It gets that name once it is open, and so never looks dead. */
export async function announce(folder: string): Promise<Presence> {
  const name = `v1.${process.pid}.${await pidNamespace()}.${randomBytes(4).toString('hex')}`;
  const [path, draft] = [join(folder, name), join(folder, `new.${name}`)];
  await mkdir(folder, { recursive: true, mode: 0o700 });
  await promisify(execFile)('mkfifo', ['-m', '600', draft], {
    env: { PATH: `/usr/bin:/bin:${process.env.PATH ?? ''}` },
  });
  let descriptor: number | undefined = openSync(draft, constants.O_RDONLY | constants.O_NONBLOCK);
  await rename(draft, path);
  return {
    path,
    async withdraw() {
      if (descriptor !== undefined) closeSync(descriptor);
      descriptor = undefined;
      await rm(path, { force: true });
    },
  };
}

/** A FIFO that nobody reads cannot be opened for writing. */
async function isHeld(path: string): Promise<boolean> {
  try {
    const file = await open(path, constants.O_WRONLY | constants.O_NONBLOCK);
    return (await file.stat().finally(() => file.close())).isFIFO();
  } catch (error) {
    if (hasCode(error, 'ENXIO') || hasCode(error, 'ENOENT')) return false;
    throw error;
  }
}

/** Who is behind the live records other than `own`. A `foreign` one is in another container. Removes the dead ones. */
export async function othersPresent(folder: string, own?: Presence): Promise<{ pid: number; foreign: boolean }[]> {
  const names = await readdir(folder).catch((error: unknown) => {
    if (hasCode(error, 'ENOENT')) return [];
    throw error;
  });
  const others = [];
  for (const name of names) {
    const [format, pid, namespace] = name.split('.');
    const path = join(folder, name);
    if (format !== 'v1' || path === own?.path) continue;
    if (await isHeld(path)) others.push({ pid: Number(pid), foreign: namespace !== (await pidNamespace()) });
    else await rm(path, { force: true });
  }
  return others;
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
          reason: `Process ${holder.pid}${holder.foreign ? ' of another container' : ''} has held ${folder} for two minutes.`,
          remedy: 'If it is a suspended slipway command, continue it or end it.',
        });
      }
    } finally {
      await own.withdraw();
    }
    await sleep(10 + Math.random() * 60);
  }
}
