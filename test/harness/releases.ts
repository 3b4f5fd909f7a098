// Debian's containerd, runc and CNI plugins, packed and checksummed as upstream publishes its releases.
import { link, mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { CNI_PLUGINS } from '../../cluster/facts.ts';
import { cached } from '../lab/cache.ts';
import { command } from '../lab/process.ts';
import { debianRoot } from '../lab/tools.ts';

export const ARCH = process.arch === 'arm64' ? 'arm64' : 'amd64';
const VERSIONS = { containerd: '1.7.24', runc: '1.1.15', cniPlugins: '1.1.1' };

const PACK = `set -e
tar -c -C "$1/usr" bin/containerd bin/containerd-shim-runc-v2 bin/ctr | gzip -1 >containerd-${VERSIONS.containerd}-linux-${ARCH}.tar.gz
tar -c -C "$1/usr/lib/cni" ${CNI_PLUGINS.map((name) => `./${name}`).join(' ')} | gzip -1 >cni-plugins-linux-${ARCH}-v${VERSIONS.cniPlugins}.tgz
for file in *.tar.gz; do sha256sum "$file" >"$file.sha256sum"; done
for file in *.tgz; do sha256sum "$file" >"$file.sha256"; done
sha256sum runc.${ARCH} >runc.sha256sum`;

export async function runtimeReleases(): Promise<string> {
  const debian = await debianRoot();
  return cached('runtime-releases', [debian, PACK], async (dir) => {
    await mkdir(dir);
    await link(join(debian, 'usr/sbin/runc'), join(dir, `runc.${ARCH}`));
    await command('sh', ['-c', PACK, 'sh', debian], { cwd: dir });
  });
}

/** The `artifacts` of a cluster file, for the folder of `runtimeReleases` or a URL that serves it. */
export function runtimeArtifacts(base: string) {
  return {
    containerd: { version: VERSIONS.containerd, source: `${base}/containerd-{version}-linux-{arch}.tar.gz` },
    runc: { version: VERSIONS.runc, source: `${base}/runc.{arch}` },
    cniPlugins: { version: VERSIONS.cniPlugins, source: `${base}/cni-plugins-linux-{arch}-v{version}.tgz` },
  };
}
