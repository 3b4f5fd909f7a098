// The files that a kubeadm cluster's flags name, as entries of `files` and their sources.
import { isUtf8 } from 'node:buffer';
import { posix } from 'node:path';
import type { Read } from '../../activities/runtime/contract.ts';
import { clientFilesOf } from '../../cluster/etcd.ts';
import { canonical } from '../../cluster/json.ts';
import { groupedBy } from '../../cluster/lists.ts';
import { asOnHost } from '../../cluster/managed-files.ts';
import type { Problem } from '../../cluster/problem.ts';
import { isControlPlane, siteOf } from '../../cluster/site.ts';
import type { Cluster } from '../../cluster/spec.ts';
import { LIMITS } from '../../config/limits.ts';
import { managedFiles } from '../../config/managed-files.ts';
import { eachHost } from '../../inspect/survey.ts';
import { isReserved } from '../../render/reserved-paths.ts';

export interface SourceFile {
  /** From the cluster file. */
  path: string;
  content: string;
  /** Not everyone on its host may read it. */
  secret: boolean;
}

const isPlainText = (bytes: Buffer) =>
  bytes.length <= LIMITS.managedFileBytes &&
  isUtf8(bytes) &&
  !bytes.includes(0) &&
  asOnHost(String(bytes)) === String(bytes);

/** A file that the hosts have in several versions gets an entry for each. Without a `folder`, all are left. */
export async function adoptedFiles(read: Read, cluster: Cluster, folder: string | undefined, left: Problem[]) {
  const { settings } = cluster;
  const servers = cluster.hosts.filter((host) => isControlPlane(host) && host.hold === undefined);
  const found = await eachHost(servers, async (host) => {
    const { files, users } = await read(host, 'readFlagFiles', siteOf(cluster));
    return files.map((file) => ({ ...file, usedBy: users[file.path] ?? [], host: host.address }));
  });
  const versions = groupedBy(
    found.flat().filter(({ path }) => !clientFilesOf(settings).includes(path)),
    ({ path, mode, base64, usedBy }) => canonical([path, mode, base64, usedBy]),
  );
  const sources: SourceFile[] = [];
  let size = 0;
  const entries = versions.flatMap((group) => {
    const [{ path, mode, base64, usedBy }] = group;
    const bytes = Buffer.from(base64, 'base64');
    const shown = {
      path,
      mode: `0${mode.toString(8)}`,
      usedBy,
      ...(group.length < servers.length && { hosts: group.map(({ host }) => host) }),
    };
    const fits =
      isPlainText(bytes) &&
      !isReserved(path, settings) &&
      size + bytes.length <= LIMITS.managedBytes &&
      managedFiles.safeParse([{ ...shown, source: path }]).success;
    if (folder === undefined || !fits) {
      const remedy = fits
        ? 'Give --out, and it is written beside the cluster file.'
        : 'Put it on new control-plane hosts yourself.';
      left.push({
        name: 'Unrepresented',
        reason: `${usedBy.join(' and ')} reads ${path}, which is not in files.`,
        remedy,
      });
      return [];
    }
    size += bytes.length;
    const name = posix.basename(path);
    const isTaken = sources.some((source) => source.path === `${folder}/${name}`);
    const source = {
      path: `${folder}/${isTaken ? `${sources.length}-` : ''}${name}`,
      content: String(bytes),
      secret: (mode & 0o004) === 0,
    };
    sources.push(source);
    return [{ source: source.secret ? { file: source.path } : source.path, ...shown }];
  });
  return { entries, sources };
}
