// A field that refers to a secret. What is typed into it may be the secret itself, so no message repeats it.
import { z } from 'zod';
import type { SecretRef } from '../cluster/secret.ts';
import { shapeFixes } from './conform.ts';
import { resolvePath, type FileContext } from './context.ts';
import type { Place } from './diagnostic.ts';
import * as is from './formats.ts';

const FIX = 'A secret cannot be in this file. Write {env: NAME} or {file: PATH}.';

const unshown = (what: string, fix: string, pattern: RegExp) =>
  is.format(
    what,
    fix,
    (text) => (pattern.test(text) ? text : undefined),
    () => 'This',
  );

export const secretRef = is.section({
  env: unshown('the name of an environment variable', 'Give the name alone, without "$".', /^[a-z_]\w*$/i).describe(
    'An environment variable that holds the secret.',
  ),
  file: unshown('a path', 'Give a path on this machine; a relative one starts at this file.', /^\P{C}+$/u).describe(
    'A file that holds the secret.',
  ),
});
shapeFixes.add(secretRef, { fix: FIX });

/** Makes a path absolute. Unless exactly one of `env` and `file` is given, it reports an error at `place`. */
export function resolveSecretRef(
  { env, file }: z.output<typeof secretRef>,
  place: Place,
  context: FileContext,
): SecretRef {
  const reported = [...place.children.values()].some((child) => child.spoiled);
  if ((env === undefined) === (file === undefined) && !reported) place.error('This needs either env or file.', FIX);
  return file === undefined ? { env: env ?? '' } : { file: resolvePath(file, place.at('file'), context) };
}
