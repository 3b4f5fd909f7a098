// Debian's containerd on a private socket, in mount and PID namespaces of its own, with a registry on loopback.
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { mkdtemp, readFile, writeFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { removeTree } from '../lab/cache.ts';
import { command } from '../lab/process.ts';
import { debianRoot } from '../lab/tools.ts';
import { daemon } from './control-plane.ts';
import { freePort } from './sandbox.ts';

/** Serves one image, busybox, under the repositories `pause` and `busybox`. */
async function startRegistry(dir: string, debian: string) {
  await command('tar', ['-cf', join(dir, 'layer.tar'), '-C', join(debian, 'usr/bin'), 'busybox']);
  const blobs = new Map<string, Buffer>();
  function blob(kind: string, bytes: Buffer) {
    const digest = `sha256:${createHash('sha256').update(bytes).digest('hex')}`;
    blobs.set(digest, bytes);
    return { mediaType: `application/vnd.oci.image.${kind}`, digest, size: bytes.length };
  }
  const json = (kind: string, value: object) => blob(`${kind}.v1+json`, Buffer.from(JSON.stringify(value)));
  const layer = blob('layer.v1.tar', await readFile(join(dir, 'layer.tar')));
  const config = json('config', {
    os: 'linux',
    architecture: process.arch === 'arm64' ? 'arm64' : 'amd64',
    config: { Entrypoint: ['/busybox', 'sleep', '3600'] },
    rootfs: { type: 'layers', diff_ids: [layer.digest] },
  });
  const manifest = json('manifest', { schemaVersion: 2, config, layers: [layer] });
  const server = createServer((request, response) => {
    const [, name = ''] = /^\/v2\/(?:pause|busybox)\/\w+\/([^?]+)/.exec(request.url ?? '') ?? [];
    const digest = name === 'latest' ? manifest.digest : name;
    const bytes = blobs.get(digest);
    if (!bytes) return response.writeHead(404).end();
    const headers = { 'content-type': manifest.mediaType, 'content-length': bytes.length };
    response.writeHead(200, { ...headers, 'docker-content-digest': digest }).end(bytes);
  });
  const port = await freePort();
  await once(server.listen(port, '127.0.0.1'), 'listening');
  return { server, registry: `127.0.0.1:${port}` };
}

export async function startContainerd(disabledPlugins: string[] = []) {
  const debian = await debianRoot();
  const dir = await mkdtemp(join(tmpdir(), 'slipway-containerd-'));
  const { server, registry } = await startRegistry(dir, debian);
  const socket = join(dir, 'containerd.sock');
  const config = `version = 2
    root = "${dir}/root"
    state = "${dir}/state"
    disabled_plugins = ${JSON.stringify(['io.containerd.internal.v1.opt', ...disabledPlugins])}
    grpc.address = "${socket}"
    [plugins."io.containerd.grpc.v1.cri"]
    sandbox_image = "${registry}/pause:latest"
    restrict_oom_score_adj = true
    disable_cgroup = true
    disable_apparmor = true
    cni.conf_dir = "${dir}/cni"
    containerd.snapshotter = "native"`;
  await writeFile(join(dir, 'config.toml'), config);
  // With a /run of its own, it shares no shim socket or runc state with any other containerd.
  const script =
    'mount -t tmpfs run /run && mount --bind -o ro "$1/usr" /usr && env -i PATH=/usr/bin:/usr/sbin containerd -c "$2"';
  const namespaces = ['--mount', '--pid', '--mount-proc', '--kill-child'];
  const program = daemon('unshare', [...namespaces, 'sh', '-c', script, 'sh', debian, join(dir, 'config.toml')]);
  await program.ready(() => command('test', ['-S', socket]));
  async function stop() {
    await program.stop();
    server.close();
    await removeTree(dir);
  }
  return { dir, socket, registry, stop };
}
