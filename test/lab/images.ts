// Container images under their upstream names, made from Debian's and conda-forge's programs.
import { randomUUID } from 'node:crypto';
import { link, mkdir, realpath, rename, symlink, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { unpacked } from './apt.ts';
import { cached, removeTree } from './cache.ts';
import { Container } from './container.ts';
import { command, stdoutOf } from './process.ts';
import { systemLayers } from './system.ts';
import { condaBin, debianRoot, kubernetesBin, kubernetesVersions } from './tools.ts';

/** Tags say what an image really holds, so they differ from kubeadm's defaults. */
export const imageTags = { etcd: '3.5.16-0', coreDns: 'v1.8.4' };

interface Image {
  tags: string[];
  /** Files of this machine, by their path in the image. */
  files: Record<string, string>;
  links?: Record<string, string>;
  entrypoint?: string[];
  cmd?: string[];
}

const etcdImage = (tag: string, root: string, libc: Image['files']): Image => ({
  tags: [`registry.k8s.io/etcd:${tag}`],
  files: {
    ...libc,
    ...Object.fromEntries(
      ['etcd', 'etcdctl', 'etcdutl'].map((name) => [`/usr/local/bin/${name}`, join(root, 'usr/bin', name)]),
    ),
  },
});

async function imageTable(): Promise<Image[]> {
  const debian = await debianRoot();
  const inDebian = async (...argv: string[]) => command('chroot', [debian, ...argv]);
  /** These files of Debian's, at the same paths. */
  const copies = async (paths: string[]) => {
    const real = (await inDebian('realpath', ...paths)).split('\n');
    return Object.fromEntries(paths.map((path, index) => [path, `${debian}${real[index]}`]));
  };
  const librariesOf = async (...paths: string[]) => [
    ...new Set((await inDebian('ldd', ...paths)).match(/\/\S+(?= \(0x)/g)),
  ];
  const linksTo = (target: string, paths: string[]) => Object.fromEntries(paths.map((path) => [path, target]));
  const lines = (text: string) => text.trim().split('\n').sort();

  const libc = await copies(await librariesOf('/usr/bin/etcd'));
  const extensions = lines(await inDebian('find', '/usr/lib', '-path', '*/xtables/*.so'));
  const netfilterPrograms = ['/usr/sbin/xtables-nft-multi', '/usr/sbin/nft', '/usr/sbin/conntrack', ...extensions];
  const netfilter = await copies([
    ...netfilterPrograms,
    ...(await librariesOf(...netfilterPrograms)),
    '/etc/protocols',
  ]);
  const iptables = ['iptables', 'ip6tables'].flatMap((name) => [name, `${name}-save`, `${name}-restore`]);
  const applets = lines(await inDebian('busybox', '--list')).filter((name) => name !== 'busybox');
  const busybox = join(debian, 'usr/bin/busybox');

  const images: Image[] = [
    etcdImage(imageTags.etcd, debian, libc),
    {
      tags: [`registry.k8s.io/coredns/coredns:${imageTags.coreDns}`],
      files: { '/coredns': join(await condaBin('coredns', `coredns=${imageTags.coreDns.slice(1)}`), 'coredns') },
      entrypoint: ['/coredns'],
    },
    {
      tags: ['registry.k8s.io/pause:3.10', 'registry.k8s.io/pause:3.10.1'],
      files: { '/busybox': busybox, '/catatonit': join(debian, 'usr/bin/catatonit') },
      // Like upstream's, it exits at once when given -v: kubeadm's upgrade check depends on that.
      entrypoint: ['/busybox', 'sh', '-c', 'case "$1" in -v) ;; *) exec /catatonit -P ;; esac', 'pause'],
    },
    {
      tags: ['docker.io/library/busybox:lab'],
      files: { '/bin/busybox': busybox },
      links: linksTo(
        'busybox',
        applets.map((name) => `/bin/${name}`),
      ),
      cmd: ['sh'],
    },
  ];
  for (const version of kubernetesVersions) {
    const bin = await kubernetesBin(version);
    const component = (name: string, beside: Image['files']) => ({
      tags: [`registry.k8s.io/${name}:v${version}`],
      files: { ...beside, [`/usr/local/bin/${name}`]: join(bin, name) },
    });
    images.push(
      ...['kube-apiserver', 'kube-controller-manager', 'kube-scheduler'].map((name) => component(name, libc)),
    );
    images.push({
      ...component('kube-proxy', { ...libc, ...netfilter }),
      links: linksTo(
        'xtables-nft-multi',
        iptables.map((name) => `/usr/sbin/${name}`),
      ),
    });
  }
  return images;
}

/** Writes the members of a `docker save` archive into `dir`. */
async function pack(image: Image, dir: string): Promise<void> {
  const tree = join(dir, 'tree');
  const place = async (path: string) => {
    await mkdir(dirname(join(tree, path)), { recursive: true });
    return join(tree, path);
  };
  for (const [path, source] of Object.entries(image.files)) await link(await realpath(source), await place(path));
  for (const [path, target] of Object.entries(image.links ?? {})) await symlink(target, await place(path));
  await mkdir(join(tree, 'tmp'));
  await command('chmod', ['1777', join(tree, 'tmp')]);
  await command('tar', ['-cf', 'layer.tar', '--mode=a+rX', '-C', 'tree', '.'], { cwd: dir });
  const digest = (await command('sha256sum', ['layer.tar'], { cwd: dir })).slice(0, 64);
  const config = {
    os: 'linux',
    architecture: process.arch === 'arm64' ? 'arm64' : 'amd64',
    config: { Env: ['PATH=/usr/local/bin:/usr/sbin:/usr/bin:/bin'], Entrypoint: image.entrypoint, Cmd: image.cmd },
    rootfs: { type: 'layers', diff_ids: [`sha256:${digest}`] },
  };
  await writeFile(join(dir, 'config.json'), JSON.stringify(config));
  const manifest = [{ Config: 'config.json', RepoTags: image.tags, Layers: ['layer.tar'] }];
  await writeFile(join(dir, 'manifest.json'), JSON.stringify(manifest));
}

/** An image archive of the newest etcd that Debian has, which no host starts with. */
export async function newerEtcdImage(): Promise<{ tag: string; archive: string }> {
  const { root, versions } = await unpacked(['etcd-server', 'etcd-client'], 'forky');
  const tag = `${versions['etcd-server']}-0`;
  const image = etcdImage(tag, root, (await imageTable())[0]?.files ?? {});
  const dir = await cached('etcd-image', image, async (dir) => {
    await pack(image, dir);
    await command('tar', ['-cf', 'image.tar', 'manifest.json', 'config.json', 'layer.tar'], { cwd: dir });
  });
  return { tag, archive: join(dir, 'image.tar') };
}

/** A stopped containerd's /var/lib/containerd with every image unpacked. Each host starts from a copy. */
export async function imageStore(): Promise<string> {
  const images = await imageTable();
  const built = await cached('images', images, async (dir) => {
    const inbox = join(dir, 'inbox');
    await mkdir(inbox, { recursive: true });
    const builder = new Container(join(dir, 'builder'));
    const sh = async (script: string) => stdoutOf('Importing the lab images', await builder.exec(script));
    try {
      const layers = await systemLayers();
      await builder.boot({ hostname: 'builder', productUuid: randomUUID(), layers, shares: { '/inbox': inbox } });
      for (const image of images) {
        await pack(image, join(inbox, 'image'));
        await sh('tar -c -C /inbox/image manifest.json config.json layer.tar | ctr -n k8s.io images import -');
        await removeTree(join(inbox, 'image'));
      }
      await sh('systemctl stop containerd');
    } finally {
      await builder.kill();
    }
    await rename(join(builder.disk, 'containerd'), join(dir, 'store'));
    await removeTree(join(dir, 'builder'));
  });
  return join(built, 'store');
}

/** Layers never change, so all hosts share them as hard links. Only the databases are real copies. */
export async function copyImageStore(store: string, target: string): Promise<void> {
  await command('cp', ['-alT', store, target]);
  const databases = ['.', '-maxdepth', '2', '-name', '*.db'];
  await command('find', [...databases, '-exec', 'cp', '--remove-destination', '{}', `${target}/{}`, ';'], {
    cwd: store,
  });
}
