// The merged documents as one file that means the same.
import { dirname, relative, resolve } from 'node:path';
import { Document, type Node, Pair, Scalar, YAMLMap, YAMLSeq } from 'yaml';
import type { Report } from './diagnostic.ts';
import type { Typed } from './documents.ts';
import { isNull, type Tree } from './yaml.ts';

/** Its relative paths start at `file`. With `sources`, a comment says where each value was written. */
export function printDocuments(documents: Typed[], file: string, { paths }: Report, sources: boolean): string {
  const folder = dirname(resolve(file));

  function nodeOf(tree: Tree): Node {
    if (tree.type === 'list') return Object.assign(new YAMLSeq(), { items: tree.items.map(nodeOf) });
    if (tree.type === 'map') {
      const items = [...tree.entries].map(([key, value]) => new Pair(new Scalar(key), nodeOf(value)));
      return Object.assign(new YAMLMap(), { items });
    }
    const { position, plain } = tree;
    const path = position.file === file || tree.text.startsWith('/') ? undefined : paths.get(position);
    const text = path === undefined ? tree.text : relative(folder, path).replace(/^(?!\.\.\/)/, './');
    return Object.assign(new Scalar(isNull(tree) ? null : text), {
      source: text,
      type: plain ? Scalar.PLAIN : text.includes('\n') ? Scalar.BLOCK_LITERAL : Scalar.QUOTE_SINGLE,
      comment: sources ? ` ${relative(folder, position.file ?? file)}:${position.line}` : undefined,
    });
  }

  const texts = documents.map(({ apiVersion, kind, body }) => {
    const text = new Document(nodeOf(body), { schema: 'failsafe', customTags: ['null'] }).toString({ lineWidth: 0 });
    return `apiVersion: ${apiVersion}\nkind: ${kind}\n${text === '{}\n' ? '' : text}`;
  });
  return texts.join('---\n');
}
