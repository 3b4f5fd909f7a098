// YAML text to a tree whose scalars are still text. Only a field's type says whether 1.30, 0644 or no is a number,
// a boolean or a word, so nothing is converted here.
import { Composer, isAlias, isMap, isScalar, isSeq, Lexer, LineCounter, Parser, type Document } from 'yaml';
import type { ErrorCode, ParsedNode, YAMLError, YAMLMap } from 'yaml';
import { Place, quoted, type Position } from './diagnostic.ts';
import { LIMITS } from './limits.ts';

/** The value of a map's entry is positioned at its key. */
export type Tree = { position: Position } & (
  | { type: 'scalar'; text: string; plain: boolean }
  | { type: 'list'; items: Tree[] }
  | { type: 'map'; entries: Map<string, Tree> }
);

export function isNull(tree: Tree): boolean {
  return tree.type === 'scalar' && tree.plain && /^(|~|null|Null|NULL)$/.test(tree.text);
}

const SYNTAX_FIXES: Partial<Record<ErrorCode, string>> = {
  TAB_AS_INDENT: 'Indent with spaces.',
  BLOCK_AS_IMPLICIT_KEY: 'Check the indentation of this line and the next, and quote a value that holds ": ".',
  BAD_DQ_ESCAPE: 'Use single quotes around a value with backslashes.',
};
const PLAIN_TAGS = ['str', 'map', 'seq'].map((name) => `tag:yaml.org,2002:${name}`);

class PastLimit extends Error {}
/** Its cause has been reported. */
class Unreadable extends Error {}

/** How large and deep a kind of file may be, and what to do about one that is not. */
export interface Bounds {
  values: number;
  depth: number;
  fix: string;
}

const CLUSTER_FILE: Bounds = { ...LIMITS, fix: 'Put what hosts share in a pool, or in the top-level ssh block.' };

/** The documents that hold something. Undefined when the text is not YAML, or is past a limit. */
export function readYaml(text: string, file: Place, bounds = CLUSTER_FILE): Tree[] | undefined {
  const lineCounter = new LineCounter();
  const positionOf = (offset: number): Position => {
    const { line, col } = lineCounter.linePos(offset);
    return { file: file.file, line, column: col };
  };
  const lines = text.split(/\r\n?|\n/);
  try {
    const documents = documentsIn(lines.join('\n'), lineCounter, bounds);
    if (hasSyntaxErrors(documents, lines, file, positionOf)) return undefined;
    const builder = new TreeBuilder(file, positionOf, bounds);
    return documents.map(({ contents }) => builder.document(contents)).filter((tree) => !isNull(tree));
  } catch (error) {
    if (error instanceof Unreadable) return undefined;
    if (!(error instanceof PastLimit)) throw error;
    file.error(error.message, bounds.fix);
    return undefined;
  }
}

const tooDeep = ({ depth }: Bounds) => new PastLimit(`The file is nested more than ${depth} levels deep.`);

/** The parser recurses as it closes each level, so the depth is checked while they open. */
function documentsIn(text: string, lineCounter: LineCounter, bounds: Bounds): Document.Parsed[] {
  const parser = new Parser(lineCounter.addNewLine);
  function* tokens() {
    lineCounter.addNewLine(0);
    for (const lexeme of new Lexer().lex(text)) {
      yield* parser.next(lexeme);
      if (parser.stack.length > 2 * bounds.depth) throw tooDeep(bounds);
    }
    yield* parser.end();
  }
  return [...new Composer({ schema: 'failsafe', uniqueKeys: false }).compose(tokens())];
}

/** Where YAML needs a plain space: in an indentation, or after a dash or a key. Web pages put others there. */
const SPECIAL_SPACE = /^([ -]*(?:[\w./-]+:)?)([^\S \t\n\ufeff]|\u200b)/;

function reportSpecialSpace(text: string, place: (column: number) => Place): boolean {
  const [, before, space] = SPECIAL_SPACE.exec(text) ?? [];
  if (before === undefined || space === undefined) return false;
  const code = `U+${space.charCodeAt(0).toString(16).toUpperCase().padStart(4, '0')}`;
  place(before.length).error(
    `There is a ${space === '\u00a0' ? 'no-break' : 'special'} space (${code}) where YAML needs a plain one.`,
    'Retype it. Such spaces come along when text is copied from a web page.',
  );
  return true;
}

function hasSyntaxErrors(
  documents: Document.Parsed[],
  lines: string[],
  file: Place,
  positionOf: (offset: number) => Position,
): boolean {
  // After its first syntax error, a document's others are mostly echoes.
  const faults = documents.flatMap((document) => document.errors.slice(0, 1));
  if (faults.length === 0) return false;
  const at = (position: Position) => new Place(file.report, file.file, position);
  const pasted = lines.filter((text, index) =>
    reportSpecialSpace(text, (column) => at({ line: index + 1, column: column + 1 })),
  );
  const fenced = lines.some((line) => line.startsWith('```'));
  for (const fault of pasted.length > 0 ? [] : faults) {
    const fix = fenced
      ? 'Remove the Markdown fence lines (```) around the text.'
      : (SYNTAX_FIXES[fault.code] ?? 'Check the indentation, quotes and brackets here and on the line before.');
    at(positionOf(fault.pos[0])).error(`This is not valid YAML: ${causeOf(fault)}.`, fix);
  }
  return true;
}

/** Without the source text that the parser appends to some messages, which may be a secret. */
function causeOf(fault: YAMLError): string {
  return fault.message.replace(/: .*/s, '');
}

class TreeBuilder {
  /** With the number of values in each. Aliases share the tree, so expanding one costs nothing here. */
  private readonly anchors = new Map<string, { tree: Tree; values: number }>();
  private aliases = 0;
  private values = 0;

  constructor(
    private readonly file: Place,
    private readonly positionOf: (offset: number) => Position,
    private readonly bounds: Bounds,
  ) {}

  document(contents: ParsedNode | null): Tree {
    this.anchors.clear();
    return this.build(
      contents,
      new Place(this.file.report, this.file.file, this.positionOf(contents?.range[0] ?? 0)),
      0,
    );
  }

  private build(node: ParsedNode | null, place: Place, depth: number): Tree {
    const { position } = place;
    const before = this.values;
    if (depth > this.bounds.depth) throw tooDeep(this.bounds);
    this.count(1);
    if (isAlias(node)) return this.resolve(node.source, place);
    if (node?.tag !== undefined && !PLAIN_TAGS.includes(node.tag)) {
      place.error(
        `The YAML tag ${quoted(node.tag)} is not supported.`,
        'Write the value itself; quote one that starts with "!".',
      );
    }
    let tree: Tree = { position, type: 'scalar', text: '', plain: true };
    if (isScalar(node)) {
      // A lone field with such a space after its key is valid YAML: one text.
      if (
        node.type === 'PLAIN' &&
        /^[\w./-]+:\S*[^\S ]/.test(node.source) &&
        reportSpecialSpace(node.source, () => place)
      )
        throw new Unreadable();
      tree = { position, type: 'scalar', text: node.source, plain: node.type === 'PLAIN' && node.tag === undefined };
    } else if (isSeq(node)) {
      const itemAt = (item: ParsedNode, i: number) => place.below(i, this.positionOf(item.range[0]));
      tree = {
        position,
        type: 'list',
        items: node.items.map((item, i) => this.build(item, itemAt(item, i), depth + 1)),
      };
    } else if (isMap(node)) {
      tree = { position, type: 'map', entries: this.entries(node, place, depth) };
    }
    if (node?.anchor !== undefined) this.anchors.set(node.anchor, { tree, values: this.values - before });
    return tree;
  }

  private resolve(name: string, place: Place): Tree {
    if (++this.aliases > LIMITS.aliases) throw new PastLimit(`The file has more than ${LIMITS.aliases} YAML aliases.`);
    const anchor = this.anchors.get(name);
    if (anchor) {
      this.count(anchor.values);
      return { ...anchor.tree, position: place.position };
    }
    place.error(
      `The alias ${quoted(`*${name}`)} has no anchor that ends before it in this document.`,
      'Quote a value that starts with "*", or define the anchor first.',
    );
    return { position: place.position, type: 'scalar', text: '', plain: true };
  }

  private entries(node: YAMLMap.Parsed, place: Place, depth: number): Map<string, Tree> {
    const own = new Map<string, Tree>();
    const merged = new Map<string, Tree>();
    for (const { key, value } of node.items) {
      if (!isScalar(key)) {
        place.error(
          'A key here is not plain text.',
          'Quote a value that starts with "{", and fill in any {{ template }}.',
        );
        continue;
      }
      const child = place.below(key.source, this.positionOf(key.range[0]));
      const tree = this.build(value, child, depth + 1);
      const first = own.get(key.source);
      if (first) {
        const lines = `line ${first.position.line} and line ${child.position.line}`;
        child.error(
          `The key ${quoted(key.source)} is written twice, on ${lines}.`,
          'Keep one, or put --- between two documents.',
        );
      } else if (key.source === '__proto__') {
        child.error('This key is not allowed.', 'Remove it.');
      } else if (key.source === '<<' && key.type === 'PLAIN') {
        for (const source of tree.type === 'list' ? tree.items : [tree]) {
          if (source.type !== 'map')
            child.error('Only a map can be merged.', 'Write <<: *anchor, with the anchor on a map.');
          else for (const [name, entry] of source.entries) if (!merged.has(name)) merged.set(name, entry);
        }
        own.set('<<', tree);
      } else {
        own.set(key.source, tree);
      }
    }
    if (own.get('<<')?.type !== 'scalar') own.delete('<<');
    return new Map([...merged, ...own]);
  }

  private count(values: number): void {
    this.values += values;
    if (this.values <= this.bounds.values) return;
    throw new PastLimit(`With its aliases expanded, the file has more than ${this.bounds.values} values.`);
  }
}
