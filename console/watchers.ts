import type { ClientOptions } from '../client/cluster.ts';
import { type KnownCluster, knownClusters } from '../client/known.ts';
import { Cached } from './cached.ts';
import { ClusterWatcher } from './watcher.ts';

const LIST_EVERY_MS = 2000;

/** Follows the list of known clusters, so that one applied later appears without a restart. */
export class ClusterWatchers {
  #open: ClusterWatcher[] = [];
  readonly #list: Cached<ClusterWatcher[]>;

  constructor(given: () => Promise<KnownCluster[]>, options: ClientOptions) {
    this.#list = new Cached(LIST_EVERY_MS, async () => {
      const known = await knownClusters(options.env, await given());
      const before = this.#open;
      this.#open = known.map(
        (each) =>
          before.find(({ known: { name, file } }) => name === each.name && file === each.file) ??
          new ClusterWatcher(each, options),
      );
      for (const gone of before) if (!this.#open.includes(gone)) gone.close().catch(() => undefined);
      return this.#open;
    });
  }

  all(): Promise<ClusterWatcher[]> {
    return this.#list.fresh();
  }

  async close(): Promise<void> {
    await Promise.all(this.#open.map((watcher) => watcher.close()));
  }
}
