// Debian packages that only some scenarios need, and that the hosts' root file system therefore lacks.
import { mkdir, readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { cached, removeTree } from '../lab/cache.ts';
import type { LabHost } from '../lab/index.ts';
import { command } from '../lab/process.ts';
import { debianRoot } from '../lab/tools.ts';

const CONTENTS = [...['doc', 'locale', 'man', 'perl'].map((folder) => `--exclude=usr/share/${folder}`), 'etc', 'usr'];

/** A tar file of what these packages, and the libraries that a host lacks for them, put under /etc and /usr. */
async function archiveOf(packages: string[]): Promise<string> {
  const debian = await debianRoot();
  const dir = await cached('packages', [debian, packages, CONTENTS], async (dir, lock) => {
    const work = join(dir, 'work');
    for (const folder of ['lists', 'archives']) await mkdir(join(work, folder, 'partial'), { recursive: true });
    // The machine's apt, with the hosts' sources, keys and list of what is installed.
    const options = Object.entries({
      'Dir::Etc::SourceList': join(debian, 'etc/apt/sources.list'),
      'Dir::Etc::SourceParts': join(debian, 'etc/apt/sources.list.d'),
      'Dir::Etc::Trusted': join(debian, 'usr/share/keyrings/debian-archive-keyring.gpg'),
      'Dir::State': work,
      'Dir::State::status': join(debian, 'var/lib/dpkg/status'),
      'Dir::Cache': work,
      'Acquire::Languages': 'none',
    }).flatMap(([name, value]) => ['-o', `${name}=${value}`]);
    const apt = (...args: string[]) => command('apt-get', ['-qq', ...options, ...args], { lock });
    await apt('update', '--error-on=any');
    await apt('install', '--download-only', '--no-install-recommends', ...packages);
    for (const deb of (await readdir(join(work, 'archives'))).filter((name) => name.endsWith('.deb')))
      await command('dpkg-deb', ['--extract', join(work, 'archives', deb), join(work, 'root')]);
    await command('tar', ['-cf', join(dir, 'files.tar'), '-C', join(work, 'root'), ...CONTENTS]);
    await removeTree(work);
  });
  return join(dir, 'files.tar');
}

/** Gives the hosts the packages' programs. No script of a package runs, so none of its services starts. */
export async function unpackPackages(hosts: LabHost[], ...packages: string[]): Promise<void> {
  const archive = await readFile(await archiveOf(packages));
  await Promise.all(hosts.map((host) => host.sh('tar -xf - -C / --keep-directory-symlink && ldconfig', archive)));
}
