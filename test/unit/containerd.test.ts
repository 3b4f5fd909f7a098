// containerd's settings: their format, and what a takeover would lose.
import { parse } from 'smol-toml';
import { expect, test } from 'vitest';
import { adoptRuntime } from '../../activities/prepare/adopt-runtime.ts';
import { containerdFiles } from '../../render/containerd.ts';
import { clusterOf } from './cluster-file/files.ts';

test.each([
  ['1.7.28', [], 2, 'bin_dir'],
  ['1.7.28', [3], 2, 'bin_dir'],
  ['2.0.5', [], 3, 'bin_dir'],
  ['2.1.9', [], 3, 'bin_dirs'],
  ['2.2.1', [2], 2, 'bin_dir'],
  ['2.2.1', [2, 3], 3, 'bin_dirs'],
  ['2.3.5', [2], 4, 'bin_dirs'],
  ['2.4.0', [4], 4, 'bin_dirs'],
])('containerd %s with drop-ins of %j gets format %i and %s', (version, dropInFormats, format, folders) => {
  const inputs = { logins: [], proxyVariables: {}, mayLowerOomScore: true, version, dropInFormats };
  const config = parse(containerdFiles(clusterOf().settings, inputs)[0].content);
  const runtime = config.plugins[format === 2 ? 'io.containerd.grpc.v1.cri' : 'io.containerd.cri.v1.runtime'];
  expect([config.version, Object.keys(runtime.cni)]).toEqual([format, [folders, 'conf_dir']]);
  expect(runtime.sandbox_image ?? config.plugins['io.containerd.cri.v1.images'].pinned_images.sandbox).toMatch(
    /pause:/,
  );
});

const CRI = 'plugins."io.containerd.grpc.v1.cri"';
const DEFAULTS = `version = 3\nroot = '/var/lib/containerd'\n[plugins.'io.containerd.cri.v1.images']\nsnapshotter = 'overlayfs'`;

function takeOver(config, { cluster = '', listed = {}, ...setup } = {}) {
  const { settings, hosts } = clusterOf({ cluster: `prepare: {runtime: adopt}\n${cluster}` });
  const host = {
    containerdSetup: async () => ({
      version: '1.7.24',
      arguments: [],
      defaults: DEFAULTS,
      config,
      dropIns: [],
      ...setup,
    }),
    list: async (folder) => listed[folder] ?? [],
    runtime: () => ({ settings: async () => ({ pluginFolders: ['/opt/cni/bin'] }) }),
  };
  return adoptRuntime({ host }, { settings }, hosts[0])({ hasRuntime: true }).check();
}

test('a takeover lists by name what goes back to its default, and nothing that is one already', async () => {
  const config = `version = 2\r\nroot = "/var/lib/containerd"\r\noom_score = 0\r\n[${CRI}]\r\nsandbox_image = "pause"
max_container_log_line_size = -1\n[${CRI}.containerd]\nsnapshotter = "overlayfs"\n[metrics]\naddress = "secret"`;
  const changes = await takeOver(config, { arguments: ['--config', '/etc/containerd/config.toml'] });
  expect(changes.map(({ what }) => what)).toEqual([
    'containerd 1.7.24',
    "containerd's cri.max_container_log_line_size",
    "containerd's metrics.address",
  ]);
  expect(JSON.stringify(changes)).not.toContain('secret');
});

const CERTS = [`[${CRI}.registry]\nconfig_path = "/etc/certs.d"`, { listed: { '/etc/certs.d': ['docker.io'] } }];

test.each([
  ['root = "/data"', {}, 'root'],
  [`[${CRI}.containerd]\nsnapshotter = "zfs"`, {}, 'cri.snapshotter'],
  [`[${CRI}.containerd.runtimes.nvidia]\nruntime_type = "io.containerd.runc.v2"`, {}, 'runtimes.nvidia'],
  ['imports = ["/etc/more/*.toml"]', {}, 'imports'],
  [`[${CRI}.registry.configs."r.test:5000".auth]\npassword = "secret"`, {}, 'for r.test:5000,'],
  [...CERTS, 'for docker.io,'],
  ['', { listed: { '/etc/containerd/registries': ['mine'] } }, 'for mine,'],
  ['password = secret', {}, 'not valid TOML'],
  ['', { arguments: ['--root', '/data'] }, 'with flags'],
  ['', { commandFrom: '/etc/override.conf' }, '/etc/override.conf'],
  ['', { version: '9.0.0' }, 'newer than the default'],
])('a takeover of %j with %j is refused, naming %s', async (config, setup, cause) => {
  const { kind, message } = await takeOver(config, setup).catch((error) => error);
  expect([kind, message]).toEqual(['refused', expect.stringContaining(cause)]);
  expect(message).not.toContain('secret');
});

test('it is not refused once a drop-in, or the cluster file, says the same', async () => {
  expect(await takeOver('root = "/data"', { dropIns: ['root = "/data"'] })).toHaveLength(1);
  const cluster = 'registries: {docker.io: {mirrors: [https://mirror.test]}}';
  expect(await takeOver(CERTS[0], { ...CERTS[1], cluster })).toHaveLength(1);
});
