import { Failure } from '../../cluster/problem.ts';

/** One word of a POSIX shell, whatever the text holds. */
export function quote(text: string): string {
  if (text.includes('\0')) {
    throw new Failure('refused', {
      name: 'NulCharacter',
      reason: 'A path, name or script holds a NUL character, which no shell can carry.',
      remedy: 'Remove it from the cluster file.',
    });
  }
  return `'${text.replaceAll("'", `'\\''`)}'`;
}

/**
 * sshd hands a command to the user's login shell, which may be csh or fish. This line means the same in all of them,
 * and passes the command to `sh`: each character that they treat differently within quotes travels as an octal escape.
 */
export function forAnyLoginShell(command: string): string {
  const escaped = command.replace(/[^ -~]|['\\!]/gu, (character) =>
    [...Buffer.from(character)].map((byte) => `\\0${byte.toString(8).padStart(3, '0')}`).join(''),
  );
  return `exec /bin/sh -c 'eval "$(printf %b "$0")"' '${escaped}'`;
}
