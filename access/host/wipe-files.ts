// Unmounts and deletes, never through a mount. A Linux name need not be UTF-8, so paths that come from the host are
// held here as latin1, one character a byte, and go back to it in octal.
import { basename, dirname, join } from 'node:path/posix';
import { KUBELET_DIR } from '../../cluster/paths.ts';
import { Failure, refusal } from '../../cluster/problem.ts';
import type { Shell } from '../transport.ts';

/** No listed folder may be, or lead to, one of these. */
const SYSTEM_FOLDER =
  /^\/(bin|boot|dev|etc|home|lib|lib64|opt|proc|root|run|sbin|sys|usr(\/[^/]+)?|var(\/lib|\/log)?)?$/;

/** Keeps a command line far below the kernel's limit. */
const UNMOUNTS_PER_CALL = 40;

const bytesOf = (text: string) => Buffer.from(text).toString('latin1');
const textOf = (path: string) => Buffer.from(path, 'latin1').toString();
const encoded = (path: string) =>
  path.replace(/[^\w/.-]/g, (c) => `\\0${c.charCodeAt(0).toString(8).padStart(3, '0')}`);
/** Sets $path. The dot keeps a final newline. */
const DECODE = 'decode() { path=$(printf %b. "$1"); path=${path%.}; }';

const isBeneath = (path: string, folder: string) => path.startsWith(`${folder}/`);

/** `at` is where the name itself lies; `real` is where it leads, which differs for a symbolic link. */
interface Place {
  at: string;
  real: string;
}

export interface Targets {
  files: Place[];
  folders: Place[];
  kept: Place[];
  kubelet: string;
}

/** Follows links, since the kernel lists mounts by their real paths. */
export async function locate(
  shell: Shell,
  what: { files: string[]; folders: string[]; keep?: string[] },
): Promise<Targets> {
  const doomed = [KUBELET_DIR, ...what.files, ...what.folders];
  const paths = [...doomed, ...(what.keep ?? [])];
  const output = await shell.run(
    'realpath -mz -- "$@"',
    paths.flatMap((path) => [dirname(path), path]),
  );
  const resolved = output.toString('latin1').split('\0');
  const places = paths.map((path, index) => {
    const [parent = '', real = ''] = resolved.slice(2 * index);
    const at = join(parent, bytesOf(basename(path)));
    if (index >= doomed.length) return { at, real };
    const followed = index === 0 || index > what.files.length ? real : at;
    if (path.startsWith('/') && /^\/[^\n]+$/.test(followed) && !SYSTEM_FOLDER.test(followed))
      return { at, real: followed };
    throw refusal(
      'SystemFolder',
      `${path} leads to ${JSON.stringify(textOf(followed))}, which is not a place that may be wiped.`,
      'Give it a folder of its own, or remove the link. Nothing has been changed.',
    );
  });
  const [files, folders] = [places.slice(1, 1 + what.files.length), places.slice(1 + what.files.length, doomed.length)];
  return { files, folders, kept: places.slice(doomed.length), kubelet: places[0]?.real ?? KUBELET_DIR };
}

async function mountPoints(shell: Shell): Promise<string[]> {
  const table = (await shell.run('cat /proc/self/mountinfo')).toString('latin1');
  return table
    .split('\n')
    .flatMap((line) => line.split(' ')[4] ?? [])
    .map((path) => path.replace(/\\([0-7]{3})/g, (_, octal: string) => String.fromCharCode(parseInt(octal, 8))));
}

/**
 * Never lazy or forced: either would hide a volume that is still being written to. A mount can lie hidden under
 * another, so this goes round again for as long as it gets somewhere.
 */
export async function unmountVolumes(shell: Shell, { kubelet }: Targets): Promise<void> {
  const script = `${DECODE}
    for name; do decode "$name"; timeout -k 5 30 umount --no-canonicalize "$path" 2>&1; done; true`;
  let complaints = '';
  for (let before = Infinity; ;) {
    const volumes = (await mountPoints(shell)).filter((path) => isBeneath(path, kubelet));
    if (volumes.length === 0) return;
    if (volumes.length >= before) {
      throw mountsInTheWay(
        volumes,
        'Stop what uses them (fuser -vm PATH names it), or unmount them yourself',
        complaints,
      );
    }
    before = volumes.length;
    complaints = '';
    volumes.sort((a, b) => b.length - a.length);
    for (let start = 0; start < volumes.length; start += UNMOUNTS_PER_CALL) {
      const batch = volumes.slice(start, start + UNMOUNTS_PER_CALL).map(encoded);
      complaints += (await shell.run(script, batch, { timeoutMs: batch.length * 40_000 })).toString();
    }
  }
}

/** Refuses a mount in or on anything listed, except on a listed folder itself. Returns those that are mounted on. */
export async function refuseOtherMounts(shell: Shell, { files, folders, kept }: Targets): Promise<string[]> {
  const mounts = await mountPoints(shell);
  const isListedFolder = (path: string) => folders.some(({ real }) => real === path);
  const others = mounts.filter(
    (path) =>
      !isListedFolder(path) &&
      !kept.some(({ real }) => path === real || isBeneath(path, real)) &&
      [...files, ...folders].some(({ real }) => path === real || isBeneath(path, real)),
  );
  if (others.length > 0) throw mountsInTheWay(others, 'Unmount them');
  return mounts.filter(isListedFolder);
}

function mountsInTheWay(mounts: string[], advice: string, complaints = ''): Failure {
  return new Failure('refused', {
    name: 'Mounts',
    reason: `Nothing was deleted, because these are still mounted: ${[...new Set(mounts)].map(textOf).join(', ')}`,
    remedy: `${advice}, then try again.`,
    evidence: complaints.split('\n').filter(Boolean).slice(0, 20),
  });
}

/**
 * Files, then folders, each in order. A folder that is a mount point or a link is how the host's disks are laid out,
 * so it is emptied and stays, even inside another listed folder. All in one call, because the last folder may hold the
 * fence, which a further call would write again.
 */
export async function deleteAll(shell: Shell, targets: Targets, ifEmpty: string[] = []): Promise<void> {
  const mounted = await refuseOtherMounts(shell, targets);
  const kept = [
    ...mounted,
    ...targets.kept.flatMap(({ at, real }) => [at, real]),
    ...targets.folders.flatMap(({ at, real }) => (at === real ? [] : [at, real])),
  ];
  const script = `set -e
    ${DECODE}
    decode "$1"; kept=$path; shift
    nl='
'
    empty() {
      for entry in "$1"/* "$1"/.[!.]* "$1"/..?*; do
        case $kept in *"$nl$entry$nl"*) ;; *) delete "$entry" ;; esac
      done
    }
    delete() {
      case $kept in
        *"$nl$1$nl"* | *"$nl$1/"*) empty "$1" ;;
        *) rm -rf --one-file-system -- "$1" ;;
      esac
    }
    for name; do
      decode "\${name#\\?}"
      case $name in \\?*) rmdir -- "$path" 2>/dev/null || true ;; *) delete "$path" ;; esac
    done
    if [ -d /run/systemd/system ]; then systemctl daemon-reload; fi`;
  const paths = [...targets.files, ...targets.folders].map(({ real }) => real);
  const husks = ifEmpty.filter((path) => !SYSTEM_FOLDER.test(path)).map((path) => `?${encoded(bytesOf(path))}`);
  await shell.run(script, [...[`\n${kept.join('\n')}\n`, ...paths].map(encoded), ...husks], { timeoutMs: 30 * 60_000 });
}
