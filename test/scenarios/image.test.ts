// The Dockerfile, built by buildah and run by podman. Its base is packed here, from Debian 12 and conda-forge's Node 22.
import { mkdir, mkdtemp, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { eventually } from '../harness/eventually.ts';
import { root } from '../harness/program.ts';
import { cached, removeTree } from '../lab/cache.ts';
import { startLab } from '../lab/index.ts';
import { attempt, command, stdoutOf } from '../lab/process.ts';
import { aptInstall, condaBin, temporalBin } from '../lab/tools.ts';

const folder = await mkdtemp(join(tmpdir(), 'slipway-image-'));
const store = ['--root', join(folder, 'store'), '--runroot', join(folder, 'run'), '--storage-driver', 'overlay'];
const env = { CONTAINERS_CONF: join(folder, 'containers.conf') };
const buildah = (...args: string[]) => command('buildah', [...store, ...args], { env });
const podman = (...args: string[]) => command('podman', [...store, ...args], { env });
const cleanups = [];

afterAll(async () => {
  await attempt('podman', [...store, 'rm', '--all', '--force', '--time=0'], { env });
  for (const cleanup of cleanups) await cleanup();
  await attempt('umount', ['--lazy', join(folder, 'store/overlay')]);
  await removeTree(folder);
});

test('it builds', async () => {
  await aptInstall('buildah', 'podman', 'runc', 'mmdebstrap');
  const engine = 'runtime = "runc"\ncgroup_manager = "cgroupfs"\nevents_logger = "none"';
  await writeFile(
    env.CONTAINERS_CONF,
    `[engine]\n${engine}\ntmp_dir = "${folder}/tmp"\n[containers]\ndefault_ulimits = []\n`,
  );
  const recipe = ['--variant=minbase', '--customize-hook=chroot "$1" useradd -m node', 'bookworm'];
  const debian = await cached('bookworm', recipe, (dir, lock) =>
    command('unshare', ['--mount', 'mmdebstrap', '--quiet', ...recipe, dir], { lock }),
  );
  const node = await condaBin('nodejs-22', 'nodejs=22');
  const base = (await buildah('from', 'scratch')).trim();
  await buildah('copy', base, debian, '/');
  await buildah('copy', base, dirname(node), '/usr/local');
  // npm trusts the CAs that this machine does.
  await buildah('copy', base, '/etc/ssl/certs/ca-certificates.crt', '/etc/machine-cas.crt');
  const variables = [
    'OPENSSL_CONF=/dev/null',
    'NODE_EXTRA_CA_CERTS=/etc/machine-cas.crt',
    'PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin',
  ];
  await buildah('config', ...variables.map((each) => `--env=${each}`), base);
  await buildah('commit', '--rm', base, 'docker.io/library/node:22-bookworm-slim');
  await buildah('build', '--pull-never', '--isolation=chroot', '--tag', 'slipway', root);
});

test('its worker and its console serve a cluster file, as a user without privileges', async () => {
  const lab = await startLab({ hosts: 0 });
  cleanups.push(() => lab.down());
  lab.spawn(await temporalBin(), ['server', 'start-dev', '--headless', '--log-level=error']).stderr.resume();
  const clusters = join(folder, 'clusters');
  await mkdir(clusters, { mode: 0o755 });
  const password = 'a-password-of-this-test';
  const flags = [
    ...['--pull=never', '--network=host', '--cgroups=no-conmon', '--cap-drop=ALL', '--security-opt=no-new-privileges'],
    ...['--volume=home:/var/lib/slipway', `--volume=${clusters}:/clusters:ro`, '--workdir=/clusters'],
    ...['--env=TEMPORAL_ADDRESS=127.0.0.1:7233', `--env=SLIPWAY_CONSOLE_PASSWORD=${password}`],
  ];
  const run = async (...words: string[]) =>
    stdoutOf(words.join(' '), await lab.run('podman', [...store, 'run', ...flags, ...words], { env }));
  const get = async (...args: string[]) => stdoutOf('curl', await lab.run('curl', ['-qsSf', ...args]));

  expect(await run('--entrypoint=id', 'slipway', '-un')).toBe('node\n');
  const file = await run('slipway', 'init', '--kubernetes-version=1.34.3', '--control-plane=10.77.0.11', '--out=-');
  await writeFile(join(clusters, 'cluster.yaml'), file, { mode: 0o644 });
  await run('slipway', 'keys', 'create');
  await run('--detach', '--name=worker', 'slipway', 'worker', '--listen=0.0.0.0:9464', 'cluster.yaml');
  await run('--detach', 'slipway', 'console', '--in-container', 'cluster.yaml');
  await eventually(async () => expect(await get('127.0.0.1:9464/metrics')).toContain('\nslipway_worker_healthy 1\n'));
  expect(await eventually(() => get('--user', `ada:${password}`, '127.0.0.1:7480'))).toContain('<html');
  await expect(get('127.0.0.1:7480')).rejects.toThrow('401');

  await podman('stop', 'worker');
  expect(await podman('inspect', '--format={{.State.ExitCode}}', 'worker')).toBe('0\n');
});
