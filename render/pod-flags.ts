// Reading a static pod's command line and mounts.
import { join } from 'node:path/posix';
import { z } from 'zod';
import type { JsonObject } from '../cluster/json.ts';
import type { Argument } from '../cluster/spec.ts';
import { argumentsIn } from './flags.ts';

const words = z.array(z.string()).default([]);
const mounts = z.array(z.object({ name: z.string(), mountPath: z.string(), subPath: z.string().optional() }));
const container = z.object({ name: z.string(), image: z.string(), command: words, args: words });
const podSchema = z.object({
  metadata: z.object({ name: z.string() }),
  spec: z.object({ containers: z.array(container.extend({ volumeMounts: mounts.default([]) })) }),
});

/** A patch puts a sidecar first, so it goes by name. */
export function mainContainerOf(pod: JsonObject | undefined) {
  const { data } = podSchema.safeParse(pod);
  return data?.spec.containers.find(({ name }) => name === data.metadata.name);
}

export function commandOf(pod: JsonObject | undefined): string[] {
  const { command = [], args = [] } = mainContainerOf(pod) ?? {};
  return [...command, ...args];
}

export function flagsOf(pod: JsonObject): Argument[] {
  return commandOf(pod).flatMap((word) => argumentsIn([word]) ?? []);
}

/** Those that name one file to read. */
export function inputFlagsOf(pod: JsonObject): Argument[] {
  return flagsOf(pod).filter(
    ({ name, value }) =>
      /(file|config|-key|certificate|authority)$/.test(name) && name !== 'log-file' && /^\/[^,:]*$/.test(value),
  );
}

const volumesSchema = z.object({
  spec: z.object({
    volumes: z.array(z.object({ name: z.string(), hostPath: z.object({ path: z.string() }).optional() })),
  }),
});

export function hostPathsOf(pod: JsonObject): string[] {
  const mounted = new Set(mainContainerOf(pod)?.volumeMounts.map(({ name }) => name));
  const volumes = volumesSchema.safeParse(pod).data?.spec.volumes ?? [];
  return volumes.flatMap(({ name, hostPath }) => (hostPath && mounted.has(name) ? [hostPath.path] : []));
}

export function mountOf(pod: JsonObject, path: string) {
  const mounts = (mainContainerOf(pod)?.volumeMounts ?? []).map((mount) => ({
    ...mount,
    at: join(mount.mountPath, '/'),
  }));
  return mounts.filter(({ at }) => `${path}/`.startsWith(at)).sort((a, b) => b.at.length - a.at.length)[0];
}

/** Where on the host a path in the pod lies. Undefined for one in its image. */
export function onHost(pod: JsonObject, path: string): string | undefined {
  const mount = mountOf(pod, path);
  const source = volumesSchema.safeParse(pod).data?.spec.volumes.find(({ name }) => name === mount?.name)?.hostPath;
  return mount && source && join(source.path, mount.subPath ?? '', path.slice(mount.at.length));
}
