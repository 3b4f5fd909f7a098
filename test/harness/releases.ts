// Debian's containerd, runc and CNI plugins, packed and checksummed as upstream publishes its releases.
import { mkdir } from 'node:fs/promises';
import { CNI_PLUGINS } from '../../cluster/facts.ts';
import { unpacked } from '../lab/apt.ts';
import { cached } from '../lab/cache.ts';
import { command } from '../lab/process.ts';
import { debianRoot } from '../lab/tools.ts';

export const ARCH = process.arch === 'arm64' ? 'arm64' : 'amd64';

export interface Releases {
  folder: string;
  versions: { containerd: string; runc: string; cniPlugins: string };
}

async function pack(root: string, runcRoot: string, versions: Releases['versions']): Promise<Releases> {
  const script = `set -e
tar -c -C "$1/usr" bin/containerd bin/containerd-shim-runc-v2 bin/ctr | gzip -1 >containerd-${versions.containerd}-linux-${ARCH}.tar.gz
tar -c -C "$1/usr/lib/cni" ${CNI_PLUGINS.map((name) => `./${name}`).join(' ')} | gzip -1 >cni-plugins-linux-${ARCH}-v${versions.cniPlugins}.tgz
cp "$(find "$2/usr/bin" "$2/usr/sbin" -type f -name runc)" runc.${ARCH}
for file in *.tar.gz; do sha256sum "$file" >"$file.sha256sum"; done
for file in *.tgz; do sha256sum "$file" >"$file.sha256"; done
sha256sum runc.${ARCH} >runc.sha256sum`;
  const folder = await cached('runtime-releases', [root, runcRoot, script], async (dir) => {
    await mkdir(dir);
    await command('sh', ['-c', script, 'sh', root, runcRoot], { cwd: dir });
  });
  return { folder, versions };
}

/** Those of the lab's hosts, with containerd 1.7. */
export async function runtimeReleases(): Promise<Releases> {
  const debian = await debianRoot();
  return pack(debian, debian, { containerd: '1.7.24', runc: '1.1.15', cniPlugins: '1.1.1' });
}

/** containerd 2, and the newest runc and plugins that Debian has. */
export async function currentRuntimeReleases(): Promise<Releases> {
  const { root, versions } = await unpacked(['containerd', 'containernetworking-plugins'], 'forky');
  const runc = await unpacked(['runc'], 'experimental');
  const { containerd = '', 'containernetworking-plugins': cniPlugins = '' } = versions;
  return pack(root, runc.root, { containerd, cniPlugins, runc: runc.versions.runc ?? '' });
}

/** The `artifacts` of a cluster file, for the releases' folder or a URL that serves it. */
export function runtimeArtifacts({ folder, versions }: Releases, base = folder) {
  return {
    containerd: { version: versions.containerd, source: `${base}/containerd-{version}-linux-{arch}.tar.gz` },
    runc: { version: versions.runc, source: `${base}/runc.{arch}` },
    cniPlugins: { version: versions.cniPlugins, source: `${base}/cni-plugins-linux-{arch}-v{version}.tgz` },
  };
}
