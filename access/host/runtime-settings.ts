// The settings in containerd's verbose CRI status. It holds registry passwords too, so nothing else of it is kept.
import { z } from 'zod';
import type { Runtime } from '../host.ts';

const handler = z.object({
  runtimeType: z.string(),
  options: z.object({ SystemdCgroup: z.boolean().optional() }).nullish(),
});
const config = z.object({
  containerd: z.object({ defaultRuntimeName: z.string(), runtimes: z.record(z.string(), handler) }),
  cni: z.object({ binDir: z.string().optional(), binDirs: z.array(z.string()).nullish() }),
});

export function settingsIn(text = '{}'): Awaited<ReturnType<Runtime['settings']>> {
  const { containerd, cni } = config.safeParse(JSON.parse(text)).data ?? {};
  const usual = containerd?.runtimes[containerd.defaultRuntimeName];
  return {
    ...(usual?.runtimeType === 'io.containerd.runc.v2' && { systemdCgroup: usual.options?.SystemdCgroup ?? false }),
    pluginFolders: cni?.binDir ? [cni.binDir] : (cni?.binDirs ?? []),
  };
}
