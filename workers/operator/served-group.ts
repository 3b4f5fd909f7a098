// The clusters that share a task queue: one that was given alone, or those of a fleet. A Temporal worker for each of a
// hundred clusters would take gigabytes.
import { resolve } from 'node:path';
import { queueKeyOf } from '../../cluster/fleet.ts';
import { messageOf, refusal } from '../../cluster/problem.ts';
import { loadFleet } from '../../config/fleet.ts';
import { isFleetFile } from '../../config/load.ts';
import { ServedFile } from './served-file.ts';
import type { Log } from './telemetry.ts';

export class ServedGroup {
  /** What its task queue is named after. */
  readonly key: string;
  readonly fleet?: { name: string; path: string };
  files: ServedFile[] = [];
  /** By path: the fault that has been logged. */
  readonly #faults = new Map<string, string>();

  private constructor(key: string, fleet?: ServedGroup['fleet']) {
    this.key = key;
    this.fleet = fleet;
  }

  static async open(path: string): Promise<ServedGroup> {
    if (!isFleetFile(path)) {
      const file = await ServedFile.open(path);
      return Object.assign(new ServedGroup(file.name), { files: [file] });
    }
    const { name } = loadFleet(path);
    return new ServedGroup(queueKeyOf(name), { name, path });
  }

  /** A file that cannot be used is logged once, and keeps no other from being served. */
  async reload(log: Log): Promise<void> {
    const trying = async <T>(file: string, work: () => Promise<T> | T, cluster?: string): Promise<T | undefined> => {
      try {
        const result = await work();
        this.#faults.delete(file);
        return result;
      } catch (error) {
        if (this.#faults.get(file) !== messageOf(error))
          log('error', 'file ignored', { cluster, file, reason: messageOf(error) });
        this.#faults.set(file, messageOf(error));
        return undefined;
      }
    };
    const { fleet } = this;
    const paths = fleet && (await trying(fleet.path, () => loadFleet(fleet.path).waves.flatMap(({ files }) => files)));
    const files: ServedFile[] = [];
    for (const path of paths ?? this.files.map((file) => file.path)) {
      const known = this.files.find((file) => file.path === path);
      const open = async () => {
        const file = await ServedFile.open(path);
        assertDistinct([...files, ...this.files.filter((other) => paths?.includes(other.path)), file]);
        return file;
      };
      const file = known ?? (await trying(path, open));
      if (file) files.push(file);
      if (known && (await trying(path, () => known.reload(), known.name)))
        log('info', 'file changed', { cluster: known.name, file: path });
    }
    this.files = files;
  }
}

export function assertDistinct(files: ServedFile[]): void {
  const paths = new Map<string, string>();
  for (const { name, path } of files) {
    const twin = paths.get(name) ?? path;
    if (resolve(twin) !== resolve(path))
      throw refusal('SameCluster', `${twin} and ${path} both describe cluster ${name}.`, 'Give only one of them.');
    paths.set(name, path);
  }
}
