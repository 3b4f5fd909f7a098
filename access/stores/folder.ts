import { randomUUID } from 'node:crypto';
import { createReadStream, createWriteStream, existsSync } from 'node:fs';
import { mkdir, open, readdir, rename, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import type { Store } from './store.ts';

export function folderStore(folder: string): Store {
  return {
    names: async () => (existsSync(folder) ? readdir(folder) : []),
    async put(name, content) {
      await mkdir(folder, { recursive: true, mode: 0o700 });
      const draft = join(folder, `.${randomUUID()}.partial`);
      try {
        await pipeline(content, createWriteStream(draft, { mode: 0o600, flags: 'wx', flush: true }));
        await rename(draft, join(folder, name));
      } finally {
        await rm(draft, { force: true });
      }
      const entry = await open(folder);
      await entry.sync().finally(() => entry.close());
    },
    get: (name) => Promise.resolve(createReadStream(join(folder, name))),
    remove: (name) => rm(join(folder, name), { force: true }),
    close: () => undefined,
  };
}
