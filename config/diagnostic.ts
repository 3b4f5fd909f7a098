// What is wrong with a file, and where.
import type { Json } from '../cluster/json.ts';
import type { Problem } from '../cluster/problem.ts';

export interface Diagnostic {
  file: string;
  /** From 1. Both are 0 when the fault is in no one place. */
  line: number;
  column: number;
  /** Such as `hosts[2].address`; empty for the file or document as a whole. */
  field: string;
  message: string;
  fix: string;
}

export function formatDiagnostic({ file, line, column, field, message, fix }: Diagnostic): string {
  const parts = [line > 0 ? `${file}:${line}:${column}` : file, field, message];
  return `${parts.filter((part) => part !== '').join(': ')}\n  fix: ${fix}`;
}

export function problemOf(diagnostic: Diagnostic): Problem {
  const [reason = ''] = formatDiagnostic(diagnostic).split('\n');
  return { name: 'InvalidFile', reason, remedy: diagnostic.fix };
}

export class InvalidFile extends Error {
  readonly diagnostics: Diagnostic[];

  constructor(diagnostics: Diagnostic[]) {
    super(diagnostics.map(formatDiagnostic).join('\n'));
    this.name = 'InvalidFile';
    this.diagnostics = diagnostics;
  }
}

export interface Position {
  /** A merged document has values from several. */
  file?: string;
  line: number;
  column: number;
}

const NOWHERE: Position = { line: 0, column: 0 };

/** A bootstrap token, a certificate key or a URL's password, even when typed into the wrong field. */
const SECRET = /\b[a-z0-9]{6}\.[a-z0-9]{16}\b|[a-fA-F0-9]{64}|(?<=:\/\/)[^/\s]+(?=@)/g;
const INVISIBLE = /[\p{C}\p{Z}](?<! )/gu;

/** Safe to print: no secret, and no character that hides or that steers a terminal. */
function printable(text: string): string {
  const code = (character: string) => `\\u${(character.codePointAt(0) ?? 0).toString(16).padStart(4, '0')}`;
  return text.replace(SECRET, '[hidden]').replace(INVISIBLE, code);
}

/** The user's own text, for a message. */
export function quoted(text: string): string {
  const safe = printable(text.slice(0, 400));
  return `"${safe.length > 80 ? `${safe.slice(0, 80)}...` : safe}"`;
}

export class Report {
  readonly errors: Diagnostic[] = [];
  readonly warnings: Diagnostic[] = [];
  /** What each local path resolves to, by where it is written. */
  readonly paths = new Map<Position, string>();
  private readonly seen = new Set<string>();

  /** A patch folder that two documents name is read twice, and reported on once. */
  add(list: 'errors' | 'warnings', diagnostic: Diagnostic): void {
    const key = JSON.stringify(diagnostic);
    if (!this.seen.has(key)) this[list].push(diagnostic);
    this.seen.add(key);
  }

  /** Puts both lists in the file's order, and throws if there is any error. */
  settle(): void {
    const inOrder = (a: Diagnostic, b: Diagnostic) => a.file.localeCompare(b.file) || a.line - b.line;
    this.warnings.sort(inOrder);
    if (this.errors.length > 0) throw new InvalidFile(this.errors.sort(inOrder));
  }
}

/** A field of a file, present or not, about which something can be reported. */
export class Place {
  readonly children = new Map<string | number, Place>();
  /** As the file has it; undefined if it is absent or faulty. */
  value: Json | undefined;
  /** Its fault is already reported, so whatever follows from its absence is not. */
  spoiled = false;
  readonly file: string;

  constructor(
    readonly report: Report,
    file: string,
    readonly position: Position = NOWHERE,
    readonly field = '',
  ) {
    this.file = position.file ?? file;
  }

  /** A place under this one that `at` does not find until it is added to `children`. */
  below(key: string | number, position = this.position): Place {
    const step = typeof key === 'number' ? `[${key}]` : this.field === '' ? key : `.${key}`;
    return new Place(this.report, this.file, position, this.field + step);
  }

  /** A field that the file lacks is placed at its nearest parent. */
  at(...path: (string | number)[]): Place {
    return path.reduce<Place>(
      (parent, key) => parent.children.get(key) ?? Object.assign(parent.below(key), { spoiled: parent.spoiled }),
      this,
    );
  }

  error(message: string, fix: string): void {
    if (!this.spoiled) this.report.add('errors', this.describe(message, fix));
  }

  warn(message: string, fix: string): void {
    if (!this.spoiled) this.report.add('warnings', this.describe(message, fix));
  }

  private describe(message: string, fix: string): Diagnostic {
    const [field, what, how] = [printable(this.field), printable(message), printable(fix)];
    return { ...this.position, file: this.file, field, message: what, fix: how };
  }
}

export interface Located<T> {
  value: T;
  place: Place;
}
