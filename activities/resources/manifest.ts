// A static pod's manifest on a host.
//
// It carries `slipway.io/revision: DIGEST.NONCE`. The digest covers the certificates and managed files that it loads, so a
// renewal changes the manifest. The nonce is new at each write, so only the pod made from this very write carries
// it, and the old pod can never be mistaken for the new one.
import { randomBytes } from 'node:crypto';
import { parse } from 'yaml';
import { z } from 'zod';
import type { FileToWrite } from '../../access/host.ts';
import { isObject, type JsonObject } from '../../cluster/json.ts';
import { filesUsedBy } from '../../cluster/managed-files.ts';
import type { Site } from '../../cluster/site.ts';
import type { Component, ManagedFile, Node } from '../../cluster/spec.ts';
import { commandOf } from '../../render/pod-flags.ts';
import { filesReadBy, manifestPath, manifestText } from '../../render/static-pods.ts';
import type { Attempt } from '../runtime/attempt.ts';
import { sha256 } from './converge.ts';

export const REVISION = 'slipway.io/revision';

export interface Manifest {
  /** Without the revision. */
  pod: JsonObject;
  revision?: string;
  text: string;
  mode: number;
}

function annotated(pod: JsonObject, revision: string | undefined): JsonObject {
  const metadata = isObject(pod.metadata) ? pod.metadata : {};
  const { [REVISION]: _, ...others } = isObject(metadata.annotations) ? metadata.annotations : {};
  const annotations = revision === undefined ? others : { ...others, [REVISION]: revision };
  return {
    ...pod,
    metadata: { ...metadata, annotations: Object.keys(annotations).length > 0 ? annotations : undefined },
  };
}

const revisionSchema = z.object({ metadata: z.object({ annotations: z.object({ [REVISION]: z.string() }) }) });

/** A file that is no YAML map reads as an empty pod, which differs from any wanted one. */
export async function readManifest(
  at: Attempt,
  component: Component,
  path = manifestPath(component),
): Promise<Manifest | undefined> {
  const file = (await at.host.read([path])).get(path);
  if (!file) return undefined;
  let pod: JsonObject = {};
  try {
    pod = z.record(z.string(), z.json()).parse(parse(file.content, { logLevel: 'error' }));
  } catch {
    // Left empty.
  }
  const revision = revisionSchema.safeParse(pod).data?.metadata.annotations[REVISION];
  return { pod: annotated(pod, undefined), revision, text: file.content, mode: file.mode };
}

/** `due` are the managed files that are about to be written, which count as they will be. */
export async function inputsDigest(
  at: Attempt,
  site: Site,
  node: Node,
  component: Component,
  due: ManagedFile[] = [],
): Promise<string> {
  const managed = filesUsedBy(component, site.settings, node).map(({ path }) => path);
  const paths = [...filesReadBy(component, site.settings), ...managed.sort()];
  const digests = new Map([
    ...(await at.host.digests(paths)),
    ...due.map(({ path, digest }) => [path, digest] as const),
  ]);
  return sha256(paths.map((path) => digests.get(path)).join()).slice(0, 16);
}

/** Writing this file makes the kubelet start a new instance. */
export function newRevision(component: Component, pod: JsonObject, digest: string): FileToWrite {
  const content = manifestText(annotated(pod, `${digest}.${randomBytes(4).toString('hex')}`));
  return { path: manifestPath(component), content, mode: 0o600 };
}

/** The last one wins, as it does in the component. */
export function flagIn(manifest: Manifest | undefined, name: string): string | undefined {
  return commandOf(manifest?.pod)
    .findLast((word) => word.startsWith(`--${name}=`))
    ?.slice(name.length + 3);
}
