// Reading files. Nothing here creates or changes anything on the host.
import { createHash } from 'node:crypto';
import { posix } from 'node:path';
import { Failure } from '../../cluster/problem.ts';
import type { FileState, Host } from '../host.ts';
import { isSettled, KnownDigests, VERSION_OF } from '../known-digests.ts';
import { batchedReader, KNOWN_ABSENT } from './file-batch.ts';
import { commandFailed, type RootShell } from './shell.ts';

/** `test -e` is also false on a failing disk, so absence is believed only from the error itself, as in file-batch.ts. */
export const PRESENT = `
fail() { printf '%s\\n' "$*" >&2; exit 1; }
present() {
  [ -e "$1" ] && return
  why=$(stat -L -- ${KNOWN_ABSENT} "$1" 2>&1) || :
  [ -e "$1" ] && return
  printf '%s\\n' "$why" | {
    read -r no_name && read -r no_folder && [ "\${no_name##*: }" != "\${no_folder##*: }" ] && read -r _ &&
      case \${why##*: } in "\${no_name##*: }" | "\${no_folder##*: }") ;; *) false ;; esac
  } && return 1
  why=\${why#*/dev/null/absent*
}
  fail "$why"
}
regular() { [ -f "$1" ] || fail "$1 is not a regular file"; }
`;

/** Nearly every file that Slipway reads is shorter. */
const SMALL_BYTES = 2 ** 15;
const READ_LIMIT_MIB = 16;

const DIGEST = `${VERSION_OF}
now=$(date +%s.%N) && version=$(version_of "$1") && sum=$(sha256sum <"$1") || exit
printf '%s %s %s' "\${sum%% *}" "$now" "$version"`;

const LIST = `${PRESENT}
present "$1" || exit 0
cd -- "$1" && find . -mindepth 1 -maxdepth 1 -printf '%f\\0'`;

const FREE = `
path=$1
until [ -e "$path/" ]; do path=\${path%/*}; done
stat -f -c '%a %S' -- "$path/"`;

const DOWNLOAD = `${PRESENT}
present "$1" || fail "$1 does not exist"
regular "$1"
printf %s "$READY"
cat -- "$1"`;

async function byPath<T>(paths: string[], look: (path: string) => Promise<T | null>): Promise<Map<string, T>> {
  const found = await Promise.all(paths.map(async (path) => [path, await look(hostPath(path))] as const));
  return new Map(found.flatMap(([path, value]) => (value === null ? [] : [[path, value]])));
}

export function filesOver(
  shell: RootShell,
  known = new KnownDigests(),
): Pick<Host, 'read' | 'download' | 'digests' | 'list' | 'freeBytes'> {
  const readBatched = batchedReader(shell, shell.address, SMALL_BYTES);
  const stare = batchedReader(shell, shell.address, READ_LIMIT_MIB * 2 ** 20);

  async function read(path: string): Promise<FileState | null> {
    const first = await readBatched(path);
    const file = first && !first.bytes ? await stare(path) : first;
    if (!file) return null;
    if (file.bytes) return { mode: file.mode, content: file.bytes.toString() };
    throw commandFailed(shell.address, { code: 1, stderr: `${path} is larger than ${READ_LIMIT_MIB} MiB` });
  }

  async function digestOf(path: string): Promise<string | null> {
    const file = await readBatched(path);
    if (!file) return null;
    if (file.bytes) return createHash('sha256').update(file.bytes).digest('hex');
    const remembered = known.of(file.version);
    if (remembered !== undefined) return remembered;
    const [digest = '', time = '', version = ''] = (await shell.run(DIGEST, [path])).toString().split(' ');
    if (isSettled(version, Number(time))) known.learn(version, digest);
    return digest;
  }

  return {
    read: (paths) => byPath(paths, read),
    digests: (paths) => byPath(paths, digestOf),
    list: async (folder) => (await shell.run(LIST, [hostPath(folder)])).toString().split('\0').slice(0, -1).sort(),
    async freeBytes(path) {
      const [blocks, size] = (await shell.run(FREE, [hostPath(path)])).toString().split(' ');
      return Number(blocks) * Number(size);
    },
    download: async (path) => shell.open(DOWNLOAD, [hostPath(path)]),
  };
}

/** Absolute, so that no program takes it for an option, and without the last slash that would make one follow a link. */
export function hostPath(path: string): string {
  if (posix.isAbsolute(path)) return posix.resolve(path);
  throw new Failure('refused', {
    name: 'HostPath',
    reason: `${JSON.stringify(path)} is not an absolute path.`,
    remedy: 'Paths on a host must start with a slash.',
  });
}
