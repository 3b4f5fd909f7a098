// Debian packages as files, fetched by the machine's apt with a state of its own. Nothing is installed.
import { mkdir, readdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { cached, removeTree } from './cache.ts';
import { command } from './process.ts';
import { debianRoot } from './tools.ts';

export interface Unpacked {
  /** What the packages hold, as under `/`. */
  root: string;
  /** Upstream's version of each package. */
  versions: Record<string, string>;
}

/**
 * Without a `suite`, they come from the hosts' own, with the libraries that a host lacks for them. Another suite gives
 * only what is named, and its versions move, so nothing in CI may depend on it.
 */
export async function unpacked(packages: string[], suite?: string): Promise<Unpacked> {
  const debian = await debianRoot();
  const dir = await cached('unpacked', [debian, packages, suite], async (dir, lock) => {
    const work = join(dir, 'work');
    const archives = join(work, 'archives');
    for (const folder of ['lists', 'archives']) await mkdir(join(work, folder, 'partial'), { recursive: true });
    const own = await readFile(join(debian, 'etc/apt/sources.list'), 'utf8');
    await writeFile(join(work, 'sources.list'), suite ? `deb ${own.split(' ')[1]} ${suite} main\n` : own);
    const options = Object.entries({
      'Dir::Etc::SourceList': join(work, 'sources.list'),
      'Dir::Etc::SourceParts': join(debian, 'etc/apt/sources.list.d'),
      'Dir::Etc::Trusted': join(debian, 'usr/share/keyrings/debian-archive-keyring.gpg'),
      'Dir::State': work,
      'Dir::State::status': suite ? '/dev/null' : join(debian, 'var/lib/dpkg/status'),
      'Dir::Cache': work,
      'Acquire::Languages': 'none',
    }).flatMap(([name, value]) => ['-o', `${name}=${value}`]);
    const apt = (...args: string[]) => command('apt-get', ['-qq', ...options, ...args], { lock, cwd: archives });
    await apt('update', '--error-on=any');
    await apt(...(suite ? ['download'] : ['install', '--download-only', '--no-install-recommends']), ...packages);
    const debs = (await readdir(archives)).filter((name) => name.endsWith('.deb'));
    for (const deb of debs) await command('dpkg-deb', ['--extract', join(archives, deb), join(dir, 'root')]);
    const versions = debs.map((name) => /^([^_]+)_(?:\d+%3a)?([\d.]*\d)/.exec(name)?.slice(1) ?? []);
    await writeFile(join(dir, 'versions.json'), JSON.stringify(Object.fromEntries(versions)));
    await removeTree(work);
  });
  return { root: join(dir, 'root'), versions: JSON.parse(await readFile(join(dir, 'versions.json'), 'utf8')) };
}
