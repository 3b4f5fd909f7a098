import type { Addon } from '../../cluster/addons.ts';
import type { Attempt } from '../runtime/attempt.ts';
import { installChart } from './charts.ts';
import { connected, type ApiAccess } from './connection.ts';
import { amendInventory, readInventory } from './inventory.ts';
import { installManifests } from './manifests.ts';
import { awaitReady } from './readiness.ts';

/** An addon that was ready once and has not changed since is not waited for: its health is not this operation's. */
export function installAddon(at: Attempt, route: ApiAccess, planned: Addon, deleted: string[]): Promise<void> {
  const addon = at.locateAddon(planned);
  return connected(at, route, addon.timeoutSeconds, async (cluster) => {
    const { api } = cluster;
    const objects =
      'chart' in addon
        ? await installChart(at, cluster, addon, { version: route.site.settings.version, deleted })
        : await installManifests(at, api, addon);
    if (!(await readInventory(api)).unsettled.includes(addon.name)) return;
    if (addon.wait) await awaitReady(at, api, addon, objects);
    await amendInventory(api, ({ unsettled }) => ({ unsettled: unsettled.filter((name) => name !== addon.name) }));
  });
}
