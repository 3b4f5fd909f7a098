// Helm's own records, one Secret for each revision. Reading them takes no helm and no chart.
import { gunzipSync } from 'node:zlib';
import { type Document, parseAllDocuments } from 'yaml';
import { z } from 'zod';
import type { ApiObject, Kubernetes, ObjectRef } from '../../access/host.ts';
import { refOf } from '../../access/kubernetes/objects.ts';
import { titleOf } from '../../cluster/addons.ts';
import { type Json, mapIn } from '../../cluster/json.ts';
import { annotationsOf, placed } from './objects.ts';

export const KEEP = 'helm.sh/resource-policy';

export interface ReleaseName {
  name: string;
  namespace: string;
}

export interface HelmRelease {
  /** Oldest first, and never empty. */
  revisions: { ref: ObjectRef; status: string }[];
  /** These two are the latest revision's. */
  status: string;
  description: string;
  /** By title: those of the last revision that was deployed, and of any tried since. */
  objects: Map<string, ApiObject>;
}

export const releaseTitle = ({ name, namespace }: ReleaseName) => `Helm release ${namespace}/${name}`;
export const isKept = (object: ApiObject) => annotationsOf(object)[KEEP] === 'keep';

export const revisionSchema = z.object({
  version: z.number(),
  info: z.object({ status: z.string(), description: z.string().default('') }),
  manifest: z.string().default(''),
});

const json = z.custom<Json>();
const objectSchema = z
  .object({
    apiVersion: z.string(),
    kind: z.string(),
    metadata: z.object({ name: z.string(), namespace: z.string().nullish() }).catchall(json),
  })
  .catchall(json);
const listSchema = z.object({ kind: z.string().endsWith('List'), items: z.array(z.unknown()) });

/** As lenient as helm, whose templates often repeat a key. These objects are compared and shown, never sent. */
export async function objectsIn(
  api: Kubernetes | undefined,
  manifest: string,
  fallback: string,
): Promise<Map<string, ApiObject>> {
  const documents: Document[] = parseAllDocuments(manifest, { uniqueKeys: false, merge: true, logLevel: 'silent' });
  const objects = documents
    .map((document): unknown => document.toJS({ maxAliasCount: -1 }))
    .flatMap((value) => listSchema.safeParse(value).data?.items ?? [value])
    .flatMap((value) => objectSchema.safeParse(value).data ?? [])
    .map(({ metadata: { namespace, ...metadata }, ...rest }): ApiObject => {
      return { ...rest, metadata: { ...metadata, ...(namespace ? { namespace } : {}) } };
    });
  const all = await Promise.all(objects.map((object) => placed(api, object, fallback)));
  return new Map(all.map((object) => [titleOf(refOf(object)), object]));
}

/** After a failed `helm rollback`, no revision says `deployed`. */
const wasDeployed = ({ status }: { status: string }) => status === 'deployed' || status === 'superseded';

function revisionIn(secret: ApiObject) {
  const inner = Buffer.from(z.string().parse(mapIn(secret.data).release), 'base64').toString();
  const text = gunzipSync(Buffer.from(inner, 'base64')).toString();
  return { ref: refOf(secret), ...revisionSchema.parse(JSON.parse(text)) };
}

export async function readRelease(api: Kubernetes, { name, namespace }: ReleaseName): Promise<HelmRelease | undefined> {
  const secrets = await api.list(
    { apiVersion: 'v1', kind: 'Secret', namespace },
    { labels: `owner=helm,name=${name}` },
  );
  const revisions = secrets.map(revisionIn).sort((a, b) => a.version - b.version);
  const latest = revisions.at(-1);
  if (!latest) return undefined;
  const deployed = revisions.findLastIndex(({ info }) => wasDeployed(info));
  const manifests = revisions.slice(deployed).map(({ manifest }) => manifest);
  return {
    revisions: revisions.map(({ ref, info }) => ({ ref, status: info.status })),
    ...latest.info,
    objects: await objectsIn(api, manifests.join('\n---\n'), namespace),
  };
}

/**
 * helm refuses to touch a release whose last run was killed, until that run's record is gone. A release that was never
 * deployed loses all its records, so that it is installed anew, hooks included. Its objects stay, and helm finds them.
 */
export async function clearUnfinished(api: Kubernetes, { revisions }: HelmRelease): Promise<void> {
  const deployed = revisions.some(wasDeployed);
  for (const { ref, status } of revisions) if (!deployed || status.startsWith('pending')) await api.delete(ref);
}
