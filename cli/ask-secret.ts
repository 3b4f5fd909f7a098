import { writeSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { plain } from './views/text.ts';

const ERASE_LINE = '\r\x1b[K';

/**
 * Reads a line without showing it. All else that is written to standard error meanwhile is held back, and the question
 * is erased afterwards, so a progress display finds the screen as it left it.
 */
export function askHidden(question: string, signal: AbortSignal): Promise<string> {
  const { stdin, stderr } = process;
  if (signal.aborted) return Promise.resolve('');
  return new Promise((resolve) => {
    let answer = '';
    // Echo is off before the question shows, so even an instant answer stays hidden.
    const reader = createInterface({ input: stdin, terminal: true, historySize: 0, signal });
    stderr.cork();
    writeSync(stderr.fd, plain(`${question}: `).slice(1 - (stderr.columns || 80)));
    reader
      .on('line', (line) => {
        answer = line;
        reader.close();
      })
      .on('SIGINT', () => process.kill(process.pid, 'SIGINT'))
      .on('close', () => {
        writeSync(stderr.fd, process.env.TERM === 'dumb' ? '\n' : ERASE_LINE);
        stderr.uncork();
        resolve(answer);
      });
  });
}
