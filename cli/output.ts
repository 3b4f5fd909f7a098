// Results go to standard output, and everything else to standard error.
import { type Diagnostic, formatDiagnostic, InvalidFile, problemOf } from '../cluster/file/diagnostic.ts';
import { Failure, messageOf, type Problem } from '../cluster/problem.ts';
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
  /** Standard output then gets exactly one document. */
  constructor(readonly json: boolean) {}

  result(kind: string, fields: object, lines: Line[]): void {
    if (this.json) this.document(kind, fields);
    else write(process.stdout, lines);
  }

  /** For a result that is a file's content, which is passed on byte for byte. */
  content(kind: string, fields: object, content: string): void {
    if (this.json) this.document(kind, { ...fields, content });
    else process.stdout.write(content);
  }

  document(kind: string, fields: object): void {
    if (this.json) process.stdout.write(documentText(kind, fields));
  }

  /** What is about to be done, which whoever confirms it must see in either format. */
  preview(lines: Line[]): void {
    write(this.json ? process.stderr : process.stdout, lines);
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
    const remedy = 'Running the command again is safe. If this stays, please report it.';
    const problems =
      error instanceof Failure ? error.problems : [{ name: 'Unexpected', reason: messageOf(error), remedy }];
    this.note(problemLines('error', problems));
    this.document('Error', { exitCode, problems });
  }
}
