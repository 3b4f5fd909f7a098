// A look at files. Starting a program costs a host far more than reading a small file does, so all the paths that are
// asked for in one turn of the event loop go to one stat and one head.
import { randomBytes } from 'node:crypto';
import DataLoader from 'dataloader';
import { VERSION_FORMAT } from '../known-digests.ts';
import type { Shell } from '../transport.ts';
import { commandFailed } from './shell.ts';

export interface FileSnapshot {
  mode: number;
  version: string;
  /** Absent if the file is longer than the limit. */
  bytes?: Buffer;
}

/** Null for a path that does not exist. */
export type FileReader = (path: string) => Promise<FileSnapshot | null>;

/** With the limit on a command line in mind. */
const PATHS_AT_ONCE = 100;
const [TYPE_BITS, REGULAR] = [0o170000, 0o100000];
/**
 * A path is also missing from stat's output on a failing disk, so absence is believed only from the error itself. Each
 * stat words that in its own way, so it is also asked about these: a name that is not there, and one below a file.
 */
export const KNOWN_ABSENT = '/proc/self/absent /dev/null/absent';
const causeOf = (complaint: string) => complaint.slice(complaint.lastIndexOf(': '));

// head puts a file's name ahead of its bytes. With a random way of spelling the root ($2), no content can pass for one.
const SCRIPT = String.raw`
limit=$1 root=$2; shift 2
stat -L --printf '%n\0%f ${VERSION_FORMAT}\0' -- ${KNOWN_ABSENT} "$@"
[ $? -le 1 ] || exit
printf %s "$root"
for path; do shift; [ ! -f "$path" ] || set -- "$@" "$root$path"; done
[ $# = 0 ] || head -v -c "$limit" -- "$@" || [ $? = 1 ]`;

function contentsOf(printed: string, root: string, paths: string[]): Map<string, Buffer> {
  const contents = new Map<string, Buffer>();
  const latin = (path: string) => `${Buffer.from(path).toString('latin1')} <==\n`;
  for (const part of `\n${printed}`.split(`\n==> ${root}`).slice(1)) {
    const path = paths.find((each) => !contents.has(each) && part.startsWith(latin(each)));
    if (path !== undefined) contents.set(path, Buffer.from(part.slice(latin(path).length), 'latin1'));
  }
  return contents;
}

async function glanceAt(shell: Shell, host: string, paths: string[], limit: number) {
  const root = `${[...randomBytes(64)].map((byte) => (byte % 2 ? '/.' : '/')).join('')}/.`;
  const output = await shell.attempt(SCRIPT, [String(limit + 1), root, ...paths]);
  if (output.code !== 0) throw commandFailed(host, output);
  const middle = output.stdout.indexOf(root);
  const fields = output.stdout.toString('utf8', 0, middle).split('\0');
  const contents = contentsOf(output.stdout.toString('latin1', middle + root.length), root, paths);
  const said = output.stderr.replaceAll(root, '').split('\n');
  const complaints = said.filter((line) => line.startsWith('stat:'));
  const absences = new Set(complaints.splice(0, 2).map(causeOf));
  const unread = said.filter((line) => line.startsWith('head:')).join('\n');
  const failure = (stderr: string) => commandFailed(host, { code: 1, stderr });

  // Both programs keep the order of the paths.
  return new Map(
    paths.map((path): [string, FileSnapshot | null | Error] => {
      if (fields[0] !== path) {
        const complaint = complaints.shift() ?? `${path} could not be looked at`;
        return [path, absences.size === 2 && absences.has(causeOf(complaint)) ? null : failure(complaint)];
      }
      const [raw = '', version = ''] = fields.splice(0, 2)[1]?.split(' ') ?? [];
      const [mode, bytes] = [parseInt(raw, 16), contents.get(path)];
      if ((mode & TYPE_BITS) !== REGULAR) return [path, failure(`${path} is not a regular file`)];
      // After an error, head has printed a part of some file at most.
      if (!bytes || unread) return [path, failure(unread || `${path} went away while it was read`)];
      return [path, { mode: mode & ~TYPE_BITS, version, bytes: bytes.length > limit ? undefined : bytes }];
    }),
  );
}

/** Nothing is remembered: every answer was read after its question. */
export function batchedReader(shell: Shell, host: string, limit: number): FileReader {
  const loader = new DataLoader<string, FileSnapshot | null>(
    async (paths) => {
      const found = await glanceAt(shell, host, [...new Set(paths)], limit);
      return paths.map((path) => found.get(path) ?? null);
    },
    { cache: false, maxBatchSize: PATHS_AT_ONCE, batchScheduleFn: setImmediate },
  );
  return (path) => loader.load(path);
}
