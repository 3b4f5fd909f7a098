import { Failure, messageOf } from '../../cluster/problem.ts';
import { type StoreSpec, titleOfStore } from '../../cluster/upkeep.ts';
import { folderStore } from './folder.ts';
import { s3Store } from './s3.ts';
import type { Store } from './store.ts';

/** Whatever goes wrong in `work` without a Failure of its own is the store's fault. */
export async function withStore<T>(spec: StoreSpec, work: (store: Store) => Promise<T>): Promise<T> {
  const store = 'folder' in spec ? folderStore(spec.folder) : await s3Store(spec);
  try {
    return await work(store);
  } catch (error) {
    if (error instanceof Failure) throw error;
    const reason = `The store ${titleOfStore(spec)} failed: ${messageOf(error)}`;
    throw new Failure('transient', {
      name: 'BackupStore',
      reason,
      remedy: 'Check that it is up, has room, and accepts the login.',
    });
  } finally {
    store.close();
  }
}
