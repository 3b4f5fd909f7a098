// Which labs exist on this machine, who owns them, and how one is removed.
import { existsSync, readFileSync } from 'node:fs';
import { mkdir, readdir, rename, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { z } from 'zod';
import { cacheRoot, removeTree } from './cache.ts';
import { Container } from './container.ts';
import { Hub } from './hub.ts';
import { withLock } from './process.ts';

const labsRoot = join(cacheRoot, 'labs');
const exclusively = <T>(work: () => Promise<T>) => withLock(`${labsRoot}.lock`, work);

const recordSchema = z.object({ version: z.literal(1), kept: z.boolean(), pid: z.number(), process: z.string() });
type LabRecord = z.infer<typeof recordSchema>;

export function labFolder(name: string): string {
  if (!/^[a-z0-9][a-z0-9-]{0,39}$/.test(name)) {
    throw new Error(`${JSON.stringify(name)} cannot name a lab. Use up to 40 lower-case letters, digits and hyphens.`);
  }
  return join(labsRoot, name);
}

/** Tells a living process from any other that ever had its pid. Undefined once it has exited. */
function identityOf(pid: number): string | undefined {
  let stat: string;
  try {
    stat = readFileSync(`/proc/${pid}/stat`, 'utf8');
  } catch {
    return undefined;
  }
  const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
  const [state, startTime] = [fields[0], fields[19]];
  return state === 'Z' ? undefined : `${readFileSync('/proc/sys/kernel/random/boot_id', 'utf8').trim()}/${startTime}`;
}

export function recordOf(name: string): LabRecord | undefined {
  const file = join(labFolder(name), 'lab.json');
  return existsSync(file) ? recordSchema.parse(JSON.parse(readFileSync(file, 'utf8'))) : undefined;
}

async function writeRecord(name: string, kept: boolean): Promise<void> {
  const file = join(labFolder(name), 'lab.json');
  const record = { version: 1, kept, pid: process.pid, process: identityOf(process.pid) };
  await writeFile(`${file}.new`, JSON.stringify(record));
  await rename(`${file}.new`, file);
}

const entries = async (dir: string) => (existsSync(dir) ? readdir(dir) : []);

export async function hostNumbers(name: string): Promise<number[]> {
  const folders = await entries(join(labFolder(name), 'hosts'));
  return folders.map((folder) => Number(folder.slice(1))).sort((a, b) => a - b);
}

export const hostFolder = (name: string, number: number) => join(labFolder(name), 'hosts', `n${number}`);

/** Every step can be repeated, and the folder goes last, so an interrupted removal is finished by the next. */
async function remove(name: string): Promise<void> {
  await new Hub(labFolder(name)).destroy();
  await Promise.all((await hostNumbers(name)).map((number) => new Container(hostFolder(name, number)).kill()));
  await removeTree(labFolder(name));
}

async function sweep(): Promise<void> {
  for (const name of await entries(labsRoot)) {
    const record = recordOf(name);
    const wanted = record && (record.kept || identityOf(record.pid) === record.process);
    if (!wanted) await remove(name);
  }
}

/** Removes abandoned labs, then takes the name for this process. */
export function claimLab(name: string): Promise<void> {
  return exclusively(async () => {
    await sweep();
    if (recordOf(name)) {
      throw new Error(`A lab called ${name} is already up. Open it, or run: npm run lab -- --name ${name} down`);
    }
    await mkdir(join(labFolder(name), 'hosts'), { recursive: true, mode: 0o700 });
    await writeRecord(name, false);
  });
}

/** Lets the lab outlive this process. */
export const keepLab = (name: string) => writeRecord(name, true);

export const removeLab = (name: string) => exclusively(() => remove(name));

/** Removes abandoned labs, and returns the rest. */
export function listLabs(): Promise<{ name: string; hosts: number; owner: string }[]> {
  return exclusively(async () => {
    await sweep();
    const describe = async (name: string) => {
      const record = recordOf(name);
      return { name, hosts: (await hostNumbers(name)).length, owner: record?.kept ? 'kept' : `pid ${record?.pid}` };
    };
    return Promise.all((await entries(labsRoot)).map(describe));
  });
}
