import { createInterface } from 'node:readline';
import { refusal } from '../cluster/problem.ts';
import { plain } from './views/text.ts';

export interface Question {
  /** Such as `Apply this plan to cluster prod?` */
  text: string;
  /** For what destroys data: the name that must be typed in place of yes. */
  name?: string;
}

export async function confirm({ text, name }: Question): Promise<void> {
  if (!process.stdin.isTTY || !process.stderr.isTTY) {
    throw refusal(
      'Confirmation',
      'There is no terminal to confirm in, so nothing was changed.',
      'Add --yes to go ahead.',
    );
  }
  const answer = (await ask(plain(`\n${text} Type ${name ?? 'yes'} to go ahead: `))).trim().toLowerCase();
  if ((name === undefined ? ['y', 'yes'] : [name.toLowerCase()]).includes(answer)) return;
  throw refusal('Confirmation', `The answer was not ${name ?? 'yes'}, so nothing was changed.`, '');
}

export async function consent(lines: string[], question: string): Promise<boolean> {
  const prompt = [...lines, `${question} Type yes to go ahead: `].map(plain).join('\n');
  return ['y', 'yes'].includes((await ask(`\n${prompt}`)).trim().toLowerCase());
}

/** The terminal keeps its own line editing, so Ctrl-C stays a signal. The end of input is an empty answer. */
async function ask(prompt: string): Promise<string> {
  process.stderr.write(prompt);
  for await (const line of createInterface({ input: process.stdin, terminal: false })) return line;
  process.stderr.write('\n');
  return '';
}
