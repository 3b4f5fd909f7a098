// Large files for a host: sent from where the last attempt stopped, and given their name only once verified there.
import { Failure } from '../../cluster/problem.ts';
import type { Content } from '../host.ts';
import type { ExecOptions } from '../transport.ts';

const TIMEOUT_MS = 6 * 60 * 60_000;

// An earlier attempt may still be writing. Going on in a copy leaves it with a file that no longer has a name.
const RESUME = `
beside "$1"
[ -f "$2" ] || { echo 0; exit; }
put "$2" 600 cat "$2"
stat -c %s "$2"`;

// $1 target, $2 part, $3 offset, $4 size, $5 SHA-256, $6 mode. A cut connection looks like the end of the input.
const RECEIVE = `
beside "$1"
[ "$3" != 0 ] || rm -f "$2"
umask 077; exec 3>>"$2" 4<"$2"; umask 022
unlock
cat >&3 || { draft=$2; abandon "$1"; }
exec 3>&-
[ "$(stat -L -c %s /proc/self/fd/4)" -ge "$4" ] || fail "The upload of $1 did not arrive whole"
sum=$(sha256sum <&4) && sync -d /proc/self/fd/4 || exit
lock
[ "$2" -ef /proc/self/fd/4 ] || fail "Another upload of $1 has taken over"
[ "\${sum%% *}" = "$5" ] || { rm -f "$2"; echo "corrupt \${sum%% *}"; exit; }
chmod "$6" "$2" && mv -fT "$2" "$1" && sync -d "$folder" && version_of "$1"`;

// $1 archive, $2 the folder in it, $3 the target folder. Nothing is put in place unless all of it could be read.
export const UNPACK = `
beside "$3/program"
mkdir -m 700 "$draft" && tar -xzf "$1" --no-same-owner -C "$draft" || abandon "The content of $1"
for name in $4; do
  [ -x "$draft/$2/$name" ] || { rm -rf --one-file-system "$draft"; fail "$1 lacks $2/$name, which upstream's releases have"; }
done
for program in "$draft/$2"/*; do
  [ -f "$program" ] && [ ! -L "$program" ] && [ -x "$program" ] || continue
  chmod 755 "$program" && sync -d "$program" && mv -fT "$program" "$folder\${program##*/}" || abandon "$program"
done
rm -rf --one-file-system "$draft" && sync -d "$folder"`;

/** `run` starts each script under the lock. Resolves to the version of the file that is now in place. */
export async function deliver(
  host: string,
  run: (script: string, args: string[], options?: ExecOptions) => Promise<string>,
  { path, mode }: { path: string; mode: number },
  content: Content,
): Promise<string> {
  const { sha256, size } = content;
  const part = `${path.slice(0, path.lastIndexOf('/'))}/.slipway-part-${sha256}`;
  const offset = Math.min(size, Number(await run(RESUME, [path, part], { timeoutMs: TIMEOUT_MS })));
  // An error before the first read is reported by that read.
  const stdin = content.open(offset).on('error', () => undefined);
  const args = [path, part, String(offset), String(size), sha256, mode.toString(8)];
  const printed = await run(RECEIVE, args, { stdin, timeoutMs: TIMEOUT_MS }).finally(() => stdin.destroy());
  const [answer = '', found] = printed.trim().split(' ');
  if (answer !== 'corrupt') return answer;
  // What an earlier attempt left may be to blame, and that is gone now.
  throw new Failure(offset > 0 ? 'transient' : 'refused', {
    name: 'Checksum',
    host,
    reason: `The content for ${path} on ${host} has SHA-256 ${found}, not ${sha256}, so it was not installed.`,
    remedy: 'Check the source, and the checksum given for it.',
  });
}
