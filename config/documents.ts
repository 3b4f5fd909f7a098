// Sorts a file's documents by kind, and reads each with the schema of its kind and API version.
import { z } from 'zod';
import { type ClusterDocument, clusterDocument, fleetDocument } from './cluster-document.ts';
import { kubeletDocument, kubeProxyDocument } from './component-documents.ts';
import { conform, inputOf } from './conform.ts';
import { type Located, Place, quoted } from './diagnostic.ts';
import { FIELD_RULES } from './fields.ts';
import { v1beta3, v1beta4 } from './kubeadm-documents.ts';
import { LIMITS } from './limits.ts';
import { oneOf } from './suggest.ts';
import type { Tree } from './yaml.ts';

const [V4, V3] = ['kubeadm.k8s.io/v1beta4', 'kubeadm.k8s.io/v1beta3'];

/** By kind, then by API version. */
export const SCHEMAS = {
  Cluster: { 'slipway/v1': clusterDocument },
  ClusterConfiguration: { [V4]: v1beta4.cluster, [V3]: v1beta3.cluster },
  InitConfiguration: { [V4]: v1beta4.init, [V3]: v1beta3.init },
  JoinConfiguration: { [V4]: v1beta4.join, [V3]: v1beta3.join },
  KubeletConfiguration: { 'kubelet.config.k8s.io/v1beta1': kubeletDocument },
  KubeProxyConfiguration: { 'kubeproxy.config.k8s.io/v1alpha1': kubeProxyDocument },
};

export const FLEET_SCHEMAS = { Fleet: { 'slipway/v1': fleetDocument } };

/** Every path of a schema, parents included, without list indexes. */
export function pathsOf(schema: z.core.$ZodType): string[] {
  const input = inputOf(schema);
  if (input instanceof z.core.$ZodArray) return pathsOf(input._zod.def.element);
  if (!(input instanceof z.core.$ZodObject)) return [];
  return Object.entries(input._zod.def.shape).flatMap(([key, field]) => [
    key,
    ...pathsOf(field).map((rest) => `${key}.${rest}`),
  ]);
}

/** For fields that people expect and that no document has, by the end of their path. */
const ADVICE: Record<string, string> = {
  'ssh.password': 'Logins are by key: use keyFile or an SSH agent. For sudo, use sudoPassword.',
  'dns.type': 'Remove it: CoreDNS is the only DNS addon.',
  'hosts.ip': 'Did you mean address?',
};

let homes: { kind: string; path: string }[] | undefined;

/** Where a misplaced field belongs: at the same path in another document, else elsewhere in this or another. */
function adviceOn(kind: string, path: string): string | undefined {
  homes ??= Object.entries(SCHEMAS).flatMap(([kind, versions]) =>
    Object.values(versions)
      .slice(0, 1)
      .flatMap(pathsOf)
      // KubeletConfiguration is the first place for these.
      .filter((path) => !path.startsWith('hosts.kubelet.'))
      .map((path) => ({ kind, path })),
  );
  const last = (text: string) => text.slice(text.lastIndexOf('.') + 1);
  const known = Object.entries(ADVICE).find(([end]) => path.endsWith(end));
  if (known) return known[1];
  const twins = homes.filter((home) => home.path === path).map((home) => home.kind);
  if (twins.length > 0) return `It belongs in the ${twins.join(' or ')} document.`;
  const namesakes = homes.filter((home) => last(home.path) === last(path));
  const own = namesakes.filter((home) => home.kind === kind).map((home) => home.path);
  if (own.length > 0) return `Check its indentation: it belongs at ${own.slice(0, 3).join(' or ')}.`;
  return namesakes[0] && `It belongs in the ${namesakes[0].kind} document, at ${namesakes[0].path}.`;
}

/** A document whose kind is known, and whose other fields have yet to be read. */
export interface Typed {
  kind: string;
  apiVersion: string;
  body: Tree;
  place: Place;
}

export function isFleet(tree: Tree): boolean {
  const kind = tree.type === 'map' ? tree.entries.get('kind') : undefined;
  return kind?.type === 'scalar' && kind.text.trim().toLowerCase() === 'fleet';
}

export function identify(tree: Tree, file: Place, schemas: Record<string, object> = SCHEMAS): Typed | undefined {
  const place = new Place(file.report, file.file, tree.position);
  if (tree.type !== 'map') {
    place.error(
      'This document is not a map of fields.',
      'Start it with apiVersion and kind, and start a comment with "#".',
    );
    return undefined;
  }
  const entries = new Map(tree.entries);
  const take = (key: string, choices: string[]) => {
    const entry = entries.get(key);
    const text = entry?.type === 'scalar' ? entry.text.trim() : '';
    const choice = choices.find((choice) => choice.toLowerCase() === text.toLowerCase());
    const lookalike = [...entries.keys()].find(
      (other) => other !== key && other.trim().toLowerCase() === key.toLowerCase(),
    );
    const absent = `This field is required${lookalike === undefined ? '' : `, and ${quoted(lookalike)} is not its spelling`}.`;
    if (choice === undefined) {
      place
        .below(key, entry?.position)
        .error(entry ? `${quoted(text)} is not supported.` : absent, oneOf(text, choices));
    }
    entries.delete(key);
    return choice;
  };
  const kind = take('kind', Object.keys(schemas));
  const versions = schemas[kind ?? ''];
  const apiVersion = versions && take('apiVersion', Object.keys(versions));
  return kind === undefined || apiVersion === undefined
    ? undefined
    : { kind, apiVersion, body: { ...tree, entries }, place };
}

export function applyFieldRules({ kind, apiVersion, place }: Omit<Typed, 'body'>, except: string[] = []): void {
  for (const { paths, only, treatment, note, fix, unless } of FIELD_RULES.filter(({ kinds }) => kinds.includes(kind))) {
    for (const path of paths.filter((path) => !except.includes(path)).map((path) => path.split('.'))) {
      const field = place.at(...path);
      if (field.value === undefined) continue;
      if (only !== undefined && !apiVersion.endsWith(only)) {
        field.error(
          `This field exists only in ${only}.`,
          (only === 'v1beta3' ? fix : undefined) ?? `Remove it, or move the document to ${V4}.`,
        );
      } else if (treatment !== 'honoured' && field.value !== unless) {
        field[treatment === 'warned' ? 'warn' : 'error'](note, fix ?? 'Remove it.');
      }
    }
  }
}

function hasTooManyHosts({ kind, body, place }: Typed): boolean {
  const hosts = kind === 'Cluster' && body.type === 'map' ? body.entries.get('hosts') : undefined;
  if (hosts?.type !== 'list' || hosts.items.length <= LIMITS.hosts) return false;
  place
    .below('hosts', hosts.position)
    .error(`There are ${hosts.items.length} hosts, and the limit is ${LIMITS.hosts}.`, 'Split the cluster.');
  return true;
}

/** `identified` has a gap for each document whose kind could not be told. */
export function readDocuments(identified: (Typed | undefined)[], file: Place) {
  const typed = identified.filter((document) => document !== undefined);

  function read<T>(kind: keyof typeof SCHEMAS, versions: Record<string, z.ZodType<T>>): Located<T>[] {
    const dialect = { blankIsUnset: kind !== 'Cluster', adviceOn: (path: string) => adviceOn(kind, path) };
    return typed.flatMap((document) => {
      const schema = versions[document.apiVersion];
      if (document.kind !== kind || !schema || hasTooManyHosts(document)) return [];
      const value = conform(schema, document.body, document.place, dialect);
      if (value === undefined) return [];
      applyFieldRules(document);
      return [{ value, place: document.place }];
    });
  }

  function single<T>(what: string, [first, ...others]: Located<T>[]): Located<T> | undefined {
    for (const { place } of others) {
      place.error(
        `This is a second ${what}; the first is on line ${first?.place.position.line ?? 0}.`,
        'Merge the two.',
      );
    }
    return first;
  }

  const joins = read('JoinConfiguration', SCHEMAS.JoinConfiguration);
  // A document that could not be identified may be the one that seems to be missing.
  const absent = Object.assign(new Place(file.report, file.file), { spoiled: typed.length < identified.length });
  const configuration = single('ClusterConfiguration', read('ClusterConfiguration', SCHEMAS.ClusterConfiguration));
  return {
    /** True even if that document is too faulty to read. */
    hasCluster: typed.some(({ kind }) => kind === 'Cluster'),
    absent,
    cluster: single('Cluster', read<ClusterDocument>('Cluster', SCHEMAS.Cluster)),
    configuration: configuration ?? { value: v1beta4.cluster.parse({}), place: absent },
    init: single('InitConfiguration', read('InitConfiguration', SCHEMAS.InitConfiguration)),
    controlPlaneJoin: single(
      'JoinConfiguration with controlPlane',
      joins.filter(({ value }) => value.controlPlane),
    ),
    workerJoin: single(
      'JoinConfiguration for workers',
      joins.filter(({ value }) => !value.controlPlane),
    ),
    kubelet: single('KubeletConfiguration', read('KubeletConfiguration', SCHEMAS.KubeletConfiguration)),
    kubeProxy: single('KubeProxyConfiguration', read('KubeProxyConfiguration', SCHEMAS.KubeProxyConfiguration)),
  };
}

export type Documents = ReturnType<typeof readDocuments>;
