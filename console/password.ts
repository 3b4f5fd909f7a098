import { randomBytes } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { messageOf, refusal } from '../cluster/problem.ts';

const VARIABLE = 'SLIPWAY_CONSOLE_PASSWORD';
const [SHORTEST, LONGEST] = [16, 1024];
const REMEDY = `Make one with \`openssl rand -hex 16\`, and give it in --password-file or ${VARIABLE}.`;

const unfit = (reason: string) => refusal('ConsolePassword', reason, REMEDY);

interface Sources {
  file?: string;
  env: Record<string, string | undefined>;
  /** A made-up one would be printed to a log. */
  required: boolean;
}

/** There is no default: it is the operator's own, or else `made` at random. */
export async function passwordOf({ file, env, required }: Sources): Promise<{ password: string; made: boolean }> {
  const text =
    file === undefined
      ? env[VARIABLE]
      : await readFile(file, 'utf8').catch((error: unknown) => {
          throw unfit(`The password file cannot be read: ${messageOf(error)}`);
        });
  if (text === undefined) {
    if (required) throw unfit('In a container, the console needs a password of your own.');
    return { password: randomBytes(18).toString('base64url'), made: true };
  }
  const password = text.trim();
  if (password.length < SHORTEST || password.length > LONGEST || /\p{Cc}/u.test(password)) {
    throw unfit(`The password in ${file ?? VARIABLE} must be one line of ${SHORTEST} to ${LONGEST} characters.`);
  }
  return { password, made: false };
}
