// Every change is one script under the host's lock. Contents are among its arguments, which arrive whole or not at
// all, and which only the shell's own printf ever touches.
import { createHash, randomBytes } from 'node:crypto';
import { Readable } from 'node:stream';
import { LINES_SEARCHED, withCause } from '../../cluster/cause.ts';
import { STATE } from '../../cluster/paths.ts';
import { Failure } from '../../cluster/problem.ts';
import type { Changes, FileToWrite } from '../host.ts';
import { type KnownDigests, VERSION_OF } from '../known-digests.ts';
import type { ExecOptions, Shell } from '../transport.ts';
import { deliver, UNPACK } from './delivery.ts';
import { hostPath, PRESENT } from './files.ts';
import { quote } from './quote.ts';
import { commandFailed } from './shell.ts';

const UPLOAD_TIMEOUT_MS = 60 * 60_000;
const SLOW_TIMEOUT_MS = 10 * 60_000;
const [UNIT_FAILED, MOUNTED] = [197, 198];

// A draft lies beside its target, so the rename is atomic and the SELinux label is right. Its name starts with a dot,
// which the kubelet skips, and is always the same under the lock, so the next change clears what a crash left.
// Without -d, the sync of the Rust coreutils flushes every disk.
const FUNCTIONS = `${PRESENT}${VERSION_OF}
beside() {
  folder=\${1%/*}/ draft=\${1%/*}/.slipway-draft
  [ -d "$folder" ] || mkdir -p "$folder" || exit
  if [ -e "$draft" ] || [ -L "$draft" ]; then rm -rf --one-file-system "$draft" || exit; fi
}
commit() { mv -fT "$draft" "$1" && sync -d "$folder"; }
# Not every program says why it could not write, so the free space is given too.
abandon() {
  free=$(df -h --output=avail "$folder" | tail -n 1)
  rm -rf --one-file-system "$draft"
  fail "$1 could not be written (\${free##* } free on its disk)"
}
# put PATH MODE COMMAND...: the file gets what the command prints.
put() {
  target=$1 mode=$2; shift 2
  beside "$target"
  (umask 077; "$@" >"$draft") && chmod "$mode" "$draft" && sync -d "$draft" && commit "$target" || abandon "$target"
}
# A file with no name, open for writing as 3 and for reading as 4. However the script ends, nothing of it is left.
scratch() { name=$(mktemp ${STATE}/.scratch.XXXXXX) && exec 3>"$name" 4<"$name" && rm "$name" || exit; }
# The mount table, unlike device numbers, also shows a bind mount of the same file system.
refuse_mounts() {
  mounts=$(cut -d ' ' -f 5 /proc/self/mountinfo) || exit
  found=; set -f
  for path; do
    [ -e "$path" ] && [ ! -L "$path" ] || continue
    real=$(realpath "$path" && echo .) || exit
    for mount in $mounts; do
      case $mount in *\\\\*) mount=$(printf %b. "$(printf %s "$mount" | sed 's/\\\\/\\\\0/g')"); mount=\${mount%.} ;; esac
      case $mount/ in "\${real%?.}"/*) printf '%s\\0' "$mount"; found=yes ;; esac
    done
  done
  [ -z "$found" ] || exit ${MOUNTED}
}
`;

const WRITE = `while [ $# -gt 0 ]; do put "$1" "$2" printf %b "$3"; shift 3; done`;

const SWAP = `
now=absent
if present "$1"; then regular "$1"; now=$(sha256sum <"$1") || exit; fi
[ "\${now%% *}" = "$4" ] || exit 0
put "$1" "$2" printf %b "$3"
printf swapped`;

// A cut connection looks like the end of the input, so the content is followed by a seal ($3) and its SHA-256.
// It arrives without the lock, and so under a name of its own. The next upload clears what a crash left.
const UPLOAD = `
beside "$1"
rm -f -- "$folder.slipway-upload.\${1##*/}".*
draft=$folder.slipway-upload.\${1##*/}.$3
trap 'rm -f -- "$draft"' EXIT; trap 'exit 1' HUP PIPE TERM
umask 077; unlock
cat >"$draft" || abandon "$1"
trailer=$(tail -c 96 "$draft" | tr -cd 0-9a-f)
truncate -c -s -96 "$draft" && sum=$(sha256sum <"$draft") || exit
[ "$trailer" = "$3\${sum%% *}" ] || fail "The upload of $1 did not arrive whole"
lock
chmod "$2" "$draft" && sync -d "$draft" && commit "$1" || abandon "$1"`;

const COPY = `
from=$(version_of "$1") || exit
put "$2" "$3" cat "$1"
[ "$from" != "$(version_of "$1")" ] || echo "$from" "$(version_of "$2")"`;

// Between file systems, mv would show a part of the target under its final name.
const MOVE = `
[ ! -e "$2" ] && [ ! -L "$2" ] || fail "$2 already exists"
device=$(stat -c %d "$1") || exit
refuse_mounts "$1"
beside "$2"
if [ "$device" = "$(stat -c %d "$folder")" ]; then
  mv -T "$1" "$2" && sync -d "$folder" "\${1%/*}/"
else
  cp -a "$1" "$draft" && sync -f "$folder" && commit "$2" || abandon "$2"
  rm -rf --one-file-system "$1" && sync -d "\${1%/*}/"
fi`;

const LINK = `beside "$1"; ln -s -- "$2" "$draft" && commit "$1" || abandon "$1"`;

const FOLDER = `mkdir -p -m "$2" "$1" && chmod "$2" "$1" && sync -d "$1" "\${1%/*}/"`;

const REMOVE = `
refuse_mounts "$@"
for path; do
  [ -L "$path" ] || present "$path" || continue
  rm -rf --one-file-system "$path" && sync -d "\${path%/*}/" || exit
done`;

const DISARM = `resume=slipway-resume-\${1%.service}
[ ! -e "/run/systemd/transient/$resume.timer" ] || systemctl stop -- "$resume.timer"
`;

// The timer comes first, so that no moment has the unit stopped and nothing to start it.
const PAUSE = `${DISARM}
[ "$(systemctl show --value -p LoadState -- "$1")" != not-found ] || exit 0
systemd-run -q --collect --unit="$resume" --on-active="$2" --timer-property=AccuracySec=1s systemctl start -- "$1" &&
  systemctl stop -- "$1"`;

const SERVICE = {
  // A reload costs about a second, so it is left out for a unit that is enabled and loaded from its present files.
  // A unit that has hit its start limit refuses to start until that is reset.
  restart: `settled=$(systemctl show -p UnitFileState -p NeedDaemonReload -p FragmentPath -- "$1" |
  grep -cxF -e UnitFileState=enabled -e NeedDaemonReload=no -e "FragmentPath=/etc/systemd/system/$1")
[ "$settled" = 3 ] || { systemctl enable -q --no-reload -- "$1" && systemctl daemon-reload; } || exit
systemctl reset-failed -- "$1" 2>/dev/null
systemctl restart -- "$1" || {
  journalctl --sync; journalctl -q --no-pager -o cat --unit="$1" --lines=${LINES_SEARCHED}; exit ${UNIT_FAILED}
}
${DISARM}`,
  // 5: there is no such unit.
  stop: `${DISARM}systemctl stop -- "$1" || [ $? = 5 ]`,
};

// Output goes to a file, so that a process which the script leaves behind cannot keep the session open.
const SCRIPT = `
scratch; printf %s "$1" >&3 || exit
exec 5<&4
scratch; unlock
(eval "$3"; set -f; exec timeout -k 2 "$2" $4 /proc/self/fd/5) </dev/null >&3 2>&3 3>&- 4<&-
echo $?
tail -c 65536 <&4`;

/** `fenced` holds the lock and has checked the token whenever a script starts. */
export function changesOver(host: string, fenced: Shell, known?: KnownDigests): Omit<Changes, 'wipe'> {
  const refusal = (name: string, reason: string, remedy: string, evidence?: string[]) =>
    new Failure('refused', { name, host, reason, remedy, evidence });

  async function run(script: string, args: string[], options?: ExecOptions): Promise<string> {
    const output = await fenced.attempt(FUNCTIONS + script, args, options);
    if (output.code === 0) return output.stdout.toString();
    if (output.code === UNIT_FAILED) {
      const problem = {
        name: 'UnitFailed',
        host,
        reason: `${args[0] ?? ''} did not start.`,
        remedy: 'Mend that on the host, and retry.',
      };
      throw new Failure('not-ready', withCause(problem, output.stdout.toString().split('\n'), 'exited'));
    }
    if (output.code !== MOUNTED) throw commandFailed(host, output);
    const mounts = [...new Set(output.stdout.toString().split('\0').slice(0, -1))];
    const reason = `Nothing was deleted or moved on ${host}, because these are mounted: ${mounts.join(', ')}.`;
    throw refusal('Mounts', reason, 'Unmount them, and retry.', mounts);
  }

  async function change(script: string, args: string[], options?: ExecOptions): Promise<void> {
    await run(script, args, options);
  }

  const slow = { timeoutMs: SLOW_TIMEOUT_MS };

  function target(path: string): string {
    if (hostPath(path) !== '/') return hostPath(path);
    throw refusal('HostPath', `${JSON.stringify(path)} is the root folder of ${host}.`, 'Name a folder beneath it.');
  }

  const fileArgs = ({ path, mode, content }: FileToWrite) => [
    target(path),
    mode.toString(8),
    // For printf's %b: no argument can hold a NUL.
    content.replaceAll('\\', '\\\\').replaceAll('\0', '\\0000'),
  ];

  return {
    assert: () => change('', []),
    write: async (files) => change(WRITE, files.flatMap(fileArgs)),
    async swap(file, expected) {
      const digest = expected === undefined ? 'absent' : createHash('sha256').update(expected).digest('hex');
      return (await run(SWAP, [...fileArgs(file), digest])) === 'swapped';
    },
    async upload({ path, mode, sha256 }, content) {
      const seal = randomBytes(16).toString('hex');
      async function* sealed(chunks: AsyncIterable<Buffer | string>) {
        const hash = createHash('sha256');
        for await (const chunk of chunks) {
          hash.update(chunk);
          yield chunk;
        }
        const digest = hash.digest('hex');
        if (sha256 !== undefined && digest !== sha256.toLowerCase()) {
          const reason = `The content for ${path} on ${host} has SHA-256 ${digest}, not ${sha256}.`;
          throw refusal('Checksum', reason, 'Check the source, and the checksum given for it.');
        }
        yield seal + digest;
      }
      // An error before the first read is reported by that read.
      content.on('error', () => undefined);
      try {
        const stdin = Readable.from(sealed(content), { objectMode: false });
        await change(UPLOAD, [target(path), mode.toString(8), seal], { stdin, timeoutMs: UPLOAD_TIMEOUT_MS });
      } finally {
        content.destroy();
      }
    },
    async deliver({ path, mode }, content) {
      const version = await deliver(host, run, { path: target(path), mode }, content);
      known?.learn(version, content.sha256);
    },
    unpack: async (archive, within, folder, needed) =>
      change(UNPACK, [hostPath(archive), within, target(folder), needed.join(' ')], slow),
    async copy(from, to, mode) {
      const printed = await run(COPY, [hostPath(from), target(to), mode.toString(8)], slow);
      const [source = '', copy = ''] = printed.trim().split(' ');
      const digest = known?.of(source);
      if (digest !== undefined) known?.learn(copy, digest);
    },
    move: async (from, to) => change(MOVE, [target(from), target(to)], slow),
    link: async (path, to) => change(LINK, [target(path), to]),
    folder: async (path, mode) => change(FOLDER, [target(path), mode.toString(8)]),
    remove: async (paths) => change(REMOVE, paths.map(target), slow),
    service: (unit, action) => change(SERVICE[action], [unit], slow),
    pause: (unit, seconds) => change(PAUSE, [unit, String(Math.ceil(seconds))], slow),
    async script(text, env, timeoutMs) {
      const exports = Object.entries(env).map(([name, value]) => {
        if (/^[A-Za-z_]\w*$/.test(name)) return `export ${name}=${quote(value)}`;
        const reason = `${JSON.stringify(name)} cannot be the name of an environment variable.`;
        throw refusal('Script', reason, 'Use letters, digits and underscores.');
      });
      const interpreter = /^#!(.*\S)/.exec(text)?.[1] ?? '/bin/sh';
      // To timeout(1), 0 means never.
      const args = [text, String(Math.max(timeoutMs, 1) / 1000), exports.join('\n'), interpreter];
      const printed = await run(SCRIPT, args, { timeoutMs: timeoutMs + 90_000, alone: true });
      return { code: parseInt(printed, 10), output: printed.slice(printed.indexOf('\n') + 1) };
    },
  };
}
