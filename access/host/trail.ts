// The one change that needs no fencing token. It has a lock of its own, so it neither waits for an operation nor
// shuts one out.
import { posix } from 'node:path';
import { AUDIT, STATE } from '../../cluster/paths.ts';
import type { Host } from '../host.ts';
import { changesOver } from './changes.ts';
import { type RootShell, shellOver } from './shell.ts';

const LOCK = `mkdir -p -m 700 ${STATE} ${AUDIT} || exit
umask 077; command exec 9>>${AUDIT}/lock || exit; umask 022
flock -w 30 9 || { echo '${AUDIT}/lock is held' >&2; exit 1; }
`;

export function trailOver(shell: RootShell): Pick<Host, 'swapTrail'> {
  const locked = shellOver(shell.address, (script, args, options) => shell.attempt(LOCK + script, args, options));
  const changes = changesOver(shell.address, locked);
  return {
    async swapTrail(file, expected) {
      if (!posix.normalize(file.path).startsWith(`${AUDIT}/`)) throw new RangeError(`${file.path} is not in ${AUDIT}.`);
      return changes.swap(file, expected);
    },
  };
}
