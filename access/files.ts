// Reading files. Nothing here creates or changes anything on the host.
import { posix } from 'node:path';
import { Failure } from '../cluster/problem.ts';
import type { Host } from './host.ts';
import { isSettled, knownDigestsOf, VERSION_OF } from './known-digests.ts';
import type { RootShell } from './shell.ts';

/** `test -e` is also false on a failing disk, so absence is believed only from the error itself, in the C locale. */
export const PRESENT = `
fail() { printf '%s\\n' "$*" >&2; exit 1; }
present() {
  [ -e "$1" ] && return
  why=$(stat -L -- "$1" 2>&1) && return
  case $why in *': No such file or directory'* | *': Not a directory'*) return 1 ;; esac
  fail "$why"
}
regular() { [ -f "$1" ] || fail "$1 is not a regular file"; }
`;

const READ_LIMIT_MIB = 16;

const READ = `${PRESENT}
for path; do
  if present "$path"; then
    regular "$path"
    about=$(stat -L -c '%a %s' -- "$path") || exit
    [ "\${about#* }" -le ${READ_LIMIT_MIB * 2 ** 20} ] || fail "$path is larger than ${READ_LIMIT_MIB} MiB"
    printf '%s ' "\${about% *}"
    base64 -w 0 -- "$path" || exit
  fi
  echo
done`;

// The arguments are the known versions of files, and then the paths. A line is `SHA-256 TIME VERSION`, or `known - VERSION`.
const DIGESTS = `${PRESENT}${VERSION_OF}
known=$1; shift
now=$(date +%s.%N)
for path; do
  present "$path" || { echo; continue; }
  regular "$path"
  version=$(version_of "$path") || exit
  case " $known " in
    *" $version "*) echo "known - $version" ;;
    *) sum=$(sha256sum <"$path") || exit; echo "\${sum%% *} $now $version" ;;
  esac
done`;

const LIST = `${PRESENT}
present "$1" || exit 0
cd -- "$1" && find . -mindepth 1 -maxdepth 1 -printf '%f\\0'`;

const DOWNLOAD = `${PRESENT}
present "$1" || fail "$1 does not exist"
regular "$1"
printf %s "$READY"
cat -- "$1"`;

export function filesOver(shell: RootShell): Pick<Host, 'read' | 'download' | 'digests' | 'list'> {
  const known = knownDigestsOf(shell);

  /** The script prints one line for each path, an empty one if it does not exist. */
  async function byPath<T>(
    script: string,
    paths: string[],
    parse: (line: string) => T,
    ...first: string[]
  ): Promise<Map<string, T>> {
    if (paths.length === 0) return new Map();
    const lines = (await shell.run(script, [...first, ...paths.map(hostPath)])).toString().split('\n');
    return new Map(paths.flatMap((path, index) => (lines[index] ? [[path, parse(lines[index])] as const] : [])));
  }

  return {
    read: (paths) =>
      byPath(READ, paths, (line) => {
        const [mode = '', content = ''] = line.split(' ');
        return { mode: parseInt(mode, 8), content: Buffer.from(content, 'base64').toString() };
      }),
    digests(paths) {
      const before = known.all();
      const digestIn = (line: string) => {
        const [digest = '', time = '', version = ''] = line.split(' ');
        if (digest === 'known') return before.get(version) ?? '';
        if (isSettled(version, Number(time))) known.learn(version, digest);
        return digest;
      };
      return byPath(DIGESTS, paths, digestIn, [...before.keys()].join(' '));
    },
    list: async (folder) => (await shell.run(LIST, [hostPath(folder)])).toString().split('\0').slice(0, -1).sort(),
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
