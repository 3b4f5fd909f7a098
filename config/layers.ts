// `extends`: reads the files that a cluster file builds on, and merges their documents with its own.
import { resolve } from 'node:path';
import { type FileContext, resolvePath } from './context.ts';
import { Place } from './diagnostic.ts';
import { identify, type Typed } from './documents.ts';
import { LIMITS } from './limits.ts';
import { fieldOf, merged } from './merge.ts';
import { isNull, readYaml, type Tree } from './yaml.ts';

/** They say which cluster it is. */
const NEVER_INHERITED = ['name', 'hosts', 'adopt'];

type Documents = (Typed | undefined)[];

export interface Layered {
  documents: Documents;
  /** Absolute paths, in the order in which they were merged. The file itself is not among them. */
  layers: string[];
}

/** Undefined if a layer could not be read: what is left would only show faults that follow from that. */
export function withLayers(trees: Tree[], file: Place, context: FileContext): Layered | undefined {
  const layers = new Map<string, Documents>();
  const unread = new Set<string>();

  function documentsOf(found: Tree[], place: Place, chain: string[]): Documents {
    const documents = found.map((tree) => identify(tree, place));
    for (const [given, at] of documents.flatMap(extendedBy)) {
      const path = resolvePath(given, at, context);
      if (!layers.has(path) && !visit(path, at, chain)) unread.add(path);
    }
    return documents.map((document) => without(document, chain.length > 1 ? NEVER_INHERITED : []));
  }

  /** A layer that several others extend counts once, at its first place, so that it undoes none of them. */
  function visit(path: string, at: Place, chain: string[]): boolean {
    const fault = unread.size === 0 ? whyNot(path, chain, layers.size) : undefined;
    if (fault) at.error(...fault);
    const text = fault || unread.size > 0 ? undefined : context.readText(path, at);
    const place = new Place(file.report, path);
    const found = text === undefined ? undefined : readYaml(text, place);
    if (found) layers.set(path, documentsOf(found, place, [...chain, path]));
    return found !== undefined;
  }

  const own = documentsOf(trees, file, [resolve(file.file)]);
  if (unread.size > 0) return undefined;
  return { documents: [...layers.values(), own].reduce(mergedLayer, []), layers: [...layers.keys()] };
}

function whyNot(path: string, chain: string[], count: number): [message: string, fix: string] | undefined {
  if (chain.includes(path)) {
    const circle = [...chain.slice(chain.indexOf(path)), path].join(' -> ');
    return [`The layers extend each other in a circle: ${circle}.`, 'Take one of them out of extends.'];
  }
  if (chain.length > LIMITS.layerDepth)
    return [`The chain of layers is more than ${LIMITS.layerDepth} deep.`, 'List them side by side in one extends.'];
  return count >= LIMITS.layers ? [`There are more than ${LIMITS.layers} layers.`, 'Join some of them.'] : undefined;
}

function extendedBy(document: Typed | undefined): [path: string, place: Place][] {
  const given = document?.kind === 'Cluster' ? fieldOf(document.body, 'extends') : undefined;
  if (!document || !given || isNull(given)) return [];
  const list = document.place.below('extends', given.position);
  return (given.type === 'list' ? given.items : [given]).flatMap((item, index): [string, Place][] => {
    const at = item === given ? list : list.below(index, item.position);
    if (item.type === 'scalar' && !isNull(item)) return [[item.text.trim(), at]];
    at.error('This is not the path of a file.', 'Write extends: [../base.yaml].');
    return [];
  });
}

function without(document: Typed | undefined, fields: string[]): Typed | undefined {
  if (document?.kind !== 'Cluster' || document.body.type !== 'map') return document;
  const entries = [...document.body.entries].filter(([key]) => key !== 'extends' && !fields.includes(key));
  return { ...document, body: { ...document.body, entries: new Map(entries) } };
}

/** A file may have one JoinConfiguration for the control plane, and one for workers. */
function identityOf({ kind, body }: Typed): string {
  const controlPlane = kind === 'JoinConfiguration' ? fieldOf(body, 'controlPlane') : undefined;
  return controlPlane && !isNull(controlPlane) ? `${kind} controlPlane` : kind;
}

/** A layer's second document of one kind stays beside its first, to be refused as in any file. */
function mergedLayer(base: Documents, layer: Documents): Documents {
  const result = [...base];
  for (const document of layer) {
    const index = result.findIndex(
      (each) => each && document && base.includes(each) && identityOf(each) === identityOf(document),
    );
    const former = result[index];
    if (!document || !former) result.push(document);
    else if (former.apiVersion === document.apiVersion)
      result[index] = { ...document, body: merged(former.body, document.body) };
    else {
      document.place.error(
        `This ${document.kind} is ${document.apiVersion}, and that of ${former.place.file} is ${former.apiVersion}.`,
        'Write both in one version, so that they can be merged.',
      );
    }
  }
  return result;
}
