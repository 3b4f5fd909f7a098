// What `maintain --run` names.
import { createReadStream, existsSync } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { messageOf, refusal } from '../cluster/problem.ts';

/** It travels with each host's step. */
const LIMIT_KIB = 64;

async function bytesOf(given: string, inline: boolean): Promise<Buffer> {
  if (inline) return Buffer.from(given);
  return buffer(createReadStream(given, { end: LIMIT_KIB * 1024 })).catch((error: unknown) => {
    const remedy =
      "Give the path of a script on this machine, or a command with a space in it, such as 'exec /opt/patch'.";
    throw refusal('Script', `The script ${given} cannot be read: ${messageOf(error)}.`, remedy);
  });
}

/** A file on this machine, or else a command. A single word is never a command, so a misspelt file drains no host. */
export async function scriptOf(given: string): Promise<{ text: string; title: string }> {
  const inline = !existsSync(given) && /\s/.test(given.trim());
  const bytes = await bytesOf(given, inline);
  if (bytes.length > LIMIT_KIB * 1024) {
    throw refusal(
      'Script',
      `The script is larger than the limit of ${LIMIT_KIB} KiB.`,
      'Have a short script fetch the rest.',
    );
  }
  const text = new TextDecoder().decode(bytes).replace(/\r\n?/g, '\n');
  if (/[\0\uFFFD]/.test(text)) throw refusal('Script', `${given} is not UTF-8 text.`, 'Save it as UTF-8.');
  if (text.trim() === '') throw refusal('Script', `The script ${given} is empty.`, 'Write it, or leave --run out.');
  // The title goes into the audit trail, and a command's arguments may hold a token.
  const program = /^\s*([\w./-]{1,64})\s/.exec(text)?.[1] ?? '';
  return { text, title: inline ? `the command \`${`${program} ...`.trim()}\`` : `the script ${given}` };
}
