import type { Host } from '../../access/host.ts';
import { CNI_PLUGINS } from '../../cluster/facts.ts';

/** Where a runtime looks for CNI plugins, and whether the builtin network's are there. No folders if it does not say. */
export async function runtimePlugins(host: Host, socket: string): Promise<{ folders: string[]; complete: boolean }> {
  const { pluginFolders: folders } = await host
    .runtime(socket)
    .settings()
    .catch(() => ({ pluginFolders: [] }));
  const names = (await Promise.all(folders.map((folder) => host.list(folder)))).flat();
  return { folders, complete: CNI_PLUGINS.every((name) => names.includes(name)) };
}
