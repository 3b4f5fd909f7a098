// Results go to standard output, and everything else to standard error.
import { problemsOf } from '../client/problems.ts';
import { RefusedPlan } from '../cluster/plan.ts';
import type { Problem } from '../cluster/problem.ts';
import { type Diagnostic, formatDiagnostic, InvalidFile, problemOf } from '../config/diagnostic.ts';
import { problemLines } from './views/problem.ts';
import { type Line, printed, toned } from './views/text.ts';

export function isScreen(stream: NodeJS.WriteStream): boolean {
  return stream.isTTY && process.env.TERM !== 'dumb';
}

export function hasColour(stream: NodeJS.WriteStream): boolean {
  return isScreen(stream) && !process.env.NO_COLOR;
}

export function documentText(kind: string, fields: object): string {
  return `${JSON.stringify({ format: 1, kind, ...fields }, null, 2)}\n`;
}

function write(stream: NodeJS.WriteStream, lines: Line[]): void {
  if (lines.length > 0) stream.write(printed(lines, hasColour(stream)));
}

export class Output {
  readonly #results: NodeJS.WriteStream;

  /** With `json`, the result is exactly one document. With `piping`, standard output is left to a file's content. */
  constructor(
    readonly json: boolean,
    piping = false,
  ) {
    this.#results = piping ? process.stderr : process.stdout;
  }

  result(kind: string, fields: object, lines: Line[]): void {
    if (this.json) this.document(kind, fields);
    else write(this.#results, lines);
  }

  /** For a result that is a file's content, which is passed on byte for byte. */
  content(kind: string, fields: object, content: string): void {
    if (this.json) this.document(kind, { ...fields, content });
    else process.stdout.write(content);
  }

  document(kind: string, fields: object): void {
    if (this.json) this.#results.write(documentText(kind, fields));
  }

  /** What is about to be done, which whoever confirms it must see in either format. */
  preview(lines: Line[]): void {
    write(this.json ? process.stderr : this.#results, lines);
  }

  note(lines: Line[]): void {
    write(process.stderr, lines);
  }

  warn(problems: Problem[]): void {
    this.note(problemLines('warning', problems));
  }

  warnOfFile(diagnostics: Diagnostic[]): void {
    this.note(diagnostics.map((each) => toned('notice', `warning: ${formatDiagnostic(each)}`)));
  }

  error(error: unknown, exitCode: number): void {
    if (error instanceof InvalidFile) {
      const { diagnostics } = error;
      this.note(diagnostics.map((each) => `error: ${formatDiagnostic(each)}`));
      this.document('Error', { exitCode, problems: diagnostics.map(problemOf), diagnostics });
      return;
    }
    const problems = problemsOf(error);
    this.note(problemLines('error', problems));
    this.document('Error', { exitCode, problems, ...(error instanceof RefusedPlan && { plan: error.plan }) });
  }
}
