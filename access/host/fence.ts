// The lock and the fencing token. Both are checked by the very shell that makes the change, so a command that outlives
// its connection still holds the lock, and one that was delayed on the way is still turned back.
import { FENCE, STATE } from '../../cluster/paths.ts';
import { Failure } from '../../cluster/problem.ts';
import type { FencingToken } from '../host.ts';
import type { Shell } from '../transport.ts';
import { type RootShell, shellOver } from './shell.ts';

const LOCK = `${STATE}/lock`;
const LOCK_WAIT_SECONDS = 60;
const TURNED_BACK = 199;

/** The record is one line of JSON: {"format":1,"epoch":7,"attempt":2}. */
const functions = ({ epoch, attempt }: FencingToken) => `
turn_back() { echo "slipway-fence $1" >&2; exit ${TURNED_BACK}; }
unlock() { exec 9>&-; }
lock() {
  # A reset may delete the lock file while others wait on it. Only the file that is there now counts.
  until
    [ -d ${STATE} ] || mkdir -p -m 700 ${STATE} || turn_back unwritable
    umask 077; command exec 9>>${LOCK} || turn_back unwritable; umask 022
    flock -w ${LOCK_WAIT_SECONDS} 9 || turn_back locked
    [ /proc/self/fd/9 -ef ${LOCK} ]
  do :; done
  if [ -e ${FENCE} ]; then
    IFS=':,}' read -r _ fence_format _ fence_epoch _ fence_attempt _ <${FENCE}
    [ "$fence_format" = 1 ] && [ "$fence_epoch" -ge 0 ] && [ "$fence_attempt" -ge 0 ] || turn_back unreadable
    [ "$fence_epoch" -le ${epoch} ] || turn_back epoch
    if [ "$fence_epoch" -eq ${epoch} ]; then
      [ "$fence_attempt" -le ${attempt} ] || turn_back attempt
      [ "$fence_attempt" -lt ${attempt} ] || return 0
    fi
  fi
  echo '${JSON.stringify({ format: 1, epoch, attempt })}' >${FENCE}.new && sync -d ${FENCE}.new &&
    mv -fT ${FENCE}.new ${FENCE} && sync -d ${STATE} || turn_back unwritable
}
`;

const REASONS = {
  epoch: {
    kind: 'held',
    name: 'Fenced',
    found: 'A later operation has taken over',
    remedy: 'See slipway status, and let that operation finish.',
  },
  attempt: {
    kind: 'transient',
    name: 'Fenced',
    found: 'A later attempt of this operation has taken over',
    remedy: 'Nothing: the later attempt carries on.',
  },
  locked: {
    kind: 'transient',
    name: 'HostLock',
    found: `${LOCK} could not be locked within ${LOCK_WAIT_SECONDS} s on`,
    remedy: 'An earlier change may still be running: lslocks on the host shows which process holds the lock.',
  },
  unwritable: {
    kind: 'transient',
    name: 'HostState',
    found: `${STATE} cannot be written on`,
    remedy: 'Check that the disk is neither full nor read-only.',
  },
  unreadable: {
    kind: 'refused',
    name: 'HostState',
    found: `${FENCE} is damaged, or a newer Slipway wrote it, on`,
    remedy: 'Upgrade Slipway. If the file is damaged, make sure that no operation is running and delete it.',
  },
} as const;

/** Each script starts with the lock held and the token checked and recorded. It may call `unlock`, and `lock` again. */
export function fencedShell(shell: RootShell, token: FencingToken): Shell {
  const host = shell.address;
  return shellOver(host, async (script, args, options) => {
    if (![token.epoch, token.attempt].every((part) => Number.isSafeInteger(part) && part >= 0)) {
      throw new RangeError(`A fencing token is two whole numbers, not ${token.epoch} and ${token.attempt}.`);
    }
    const output = await shell.attempt(`${functions(token)}lock\n${script}`, args, options);
    if (output.code !== TURNED_BACK) return output;
    const lines = output.stderr.trimEnd().split('\n');
    const why = Object.entries(REASONS).find(([word]) => lines.at(-1) === `slipway-fence ${word}`)?.[1];
    if (!why) return output;
    const { kind, name, found, remedy } = why;
    throw new Failure(kind, { name, host, reason: `${found} ${host}.`, remedy, evidence: lines.slice(0, -1) });
  });
}
