import { once } from 'node:events';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { hostOver } from '../../access/host/connect.ts';
import { localTransport } from '../../access/host/local.ts';
import { KnownDigests } from '../../access/known-digests.ts';
import { FENCE, STATE } from '../../cluster/paths.ts';
import { hostContract, PLAYGROUND as P } from '../contract/host.ts';
import { aptInstall } from '../lab/tools.ts';
import { listen, type Sandbox, sandbox } from './sandbox.ts';

let box: Sandbox;
beforeAll(async () => {
  await aptInstall('iproute2');
  box = await sandbox('--net');
});
afterAll(() => box.stop());

async function freshHost() {
  await box.sh(`rm -rf ${P} ${STATE}`);
  return hostOver(localTransport('10.0.0.1', box.prefix));
}
const token = { epoch: 1, attempt: 1 };

hostContract('the local transport', freshHost);

describe('on a real file system', () => {
  test('remove lists mounts beneath a path, bind mounts of the same file system too, and deletes nothing', async () => {
    const changes = (await freshHost()).fenced(token);
    await box.sh(`mkdir -p ${P}/data '${P}/pods/a b' ${P}/pods/disk ${P}/pod; cd ${P}; echo precious >data/file
      touch pods/own; ln -s ${P} alias; ln -s pods link; mount --bind data 'pods/a b'; mount -t tmpfs disk pods/disk`);
    const listed = { kind: 'refused', problems: [{ name: 'Mounts', evidence: [`${P}/pods/a b`, `${P}/pods/disk`] }] };
    await expect(changes.remove([`${P}/pod`, `${P}/pods`])).rejects.toMatchObject(listed);
    await expect(changes.remove([`${P}/alias/pods/`])).rejects.toMatchObject(listed);
    await expect(changes.move(`${P}/pods`, '/run/moved')).rejects.toMatchObject(listed);
    await expect(changes.remove([`${P}/pods/a b`])).rejects.toMatchObject({ kind: 'refused' });
    await changes.remove([`${P}/pod`, `${P}/link/`, `${P}/alias`]);
    expect(await box.sh(`cd ${P}; cat data/file; echo * pods/*; umount 'pods/a b' pods/disk`)).toBe(
      'precious\ndata pods pods/a b pods/disk pods/own\n',
    );
  });

  test('a path that cannot be looked at is not taken for absent', async () => {
    const host = await freshHost();
    await box.sh(`mkdir ${P}; ln -s loop ${P}/loop; echo here >${P}/file`);
    const [absent, loop, file] = await Promise.allSettled(
      ['absent', 'loop', 'file'].map((name) => host.read([`${P}/${name}`])),
    );
    expect([absent.value.size, file.value.size]).toEqual([0, 1]);
    expect(loop.reason.message).toContain('Too many levels of symbolic links');
  });

  test("a large file's digest outlasts the command, but not a change to the file, nor does a damaged cache matter", async ({
    onTestFinished,
  }) => {
    const folder = await mkdtemp(join(tmpdir(), 'slipway-digests-'));
    onTestFinished(() => rm(folder, { recursive: true }));
    const cache = join(folder, 'host.json');
    async function digest() {
      const host = hostOver(localTransport('10.0.0.1', box.prefix), new KnownDigests(cache));
      return (await host.digests([`${P}/large`]).finally(() => host.close())).get(`${P}/large`);
    }
    const fill = (letter) =>
      box.sh(
        `mkdir -p ${P}; yes ${letter} | head -c 2M >${P}/large; touch -d 2001-01-01 ${P}/large; sleep 0.1; sha256sum <${P}/large`,
      );
    await writeFile(cache, 'damaged');
    const [first] = (await fill('a')).split(' ');
    expect(await digest()).toBe(first);
    await box.sh('mount --bind /bin/false /usr/bin/sha256sum');
    expect(await digest().finally(() => box.sh('umount /usr/bin/sha256sum'))).toBe(first);
    const [second] = (await fill('b')).split(' ');
    expect(await digest()).toBe(second);
  });

  test('a relative path and the root folder are refused', async () => {
    const changes = (await freshHost()).fenced(token);
    for (const path of ['', 'var/lib/contract', '/', '/var/..']) {
      await expect(changes.write([{ path, mode: 0o600, content: '' }])).rejects.toMatchObject({
        problems: [{ name: 'HostPath' }],
      });
    }
  });

  test('a file that cannot be looked at is not reported as missing', async () => {
    const host = await freshHost();
    await box.sh(`mkdir ${P}; ln -s loop ${P}/loop`);
    await expect(host.read([`${P}/loop`])).rejects.toThrow('Too many levels');
    await expect(host.digests([`${P}/loop`])).rejects.toThrow('Too many levels');
    await expect(host.list(`${P}/loop`)).rejects.toThrow('Too many levels');
  });

  test('a full disk leaves the old file and no draft', async () => {
    const changes = (await freshHost()).fenced(token);
    await box.sh(`mkdir ${P}; mount -t tmpfs -o size=16k small ${P}; echo old >${P}/a`);
    await expect(changes.write([{ path: `${P}/a`, mode: 0o644, content: 'x'.repeat(99_000) }])).rejects.toThrow(
      `${P}/a could not be written (0 free on its disk)`,
    );
    expect(await box.sh(`ls -A ${P}; cat ${P}/a; umount ${P}`)).toBe('a\nold\n');
  });

  test('a folder moves to another file system with its modes', async () => {
    const changes = (await freshHost()).fenced(token);
    await changes.folder(`${P}/etcd`, 0o700);
    await changes.write([{ path: `${P}/etcd/db`, mode: 0o600, content: 'data' }]);
    await changes.move(`${P}/etcd`, '/run/aside/etcd');
    expect(await box.sh(`ls -A ${P}; cd /run; find aside -printf '%p %m\\n'`)).toBe(
      'aside 755\naside/etcd 700\naside/etcd/db 600\n',
    );
  });

  test('a program is replaced while it runs', async () => {
    const changes = (await freshHost()).fenced(token);
    await box.sh(`mkdir ${P}; cp /bin/sleep ${P}/sleep; ${P}/sleep 600 >/dev/null 2>&1 &`);
    await changes.copy('/bin/echo', `${P}/sleep`, 0o755);
    expect(await box.sh(`${P}/sleep replaced`)).toBe('replaced\n');
  });

  test.each(['', 'nonsense\n', '{"format":2,"epoch":0,"attempt":0}\n', '{"format":1,"epoch":x}\n'])(
    'the fence %j is refused and kept',
    async (fence) => {
      const changes = (await freshHost()).fenced(token);
      await box.sh(`mkdir ${STATE}; printf %s '${fence}' >${FENCE}`);
      await expect(changes.assert()).rejects.toMatchObject({ kind: 'refused', problems: [{ name: 'HostState' }] });
      expect(await box.sh(`cat ${FENCE}`)).toBe(fence);
    },
  );
});

describe("an operator's script", () => {
  test('gets its environment and interpreter, does not hold the lock, and may leave a process behind', async () => {
    const changes = (await freshHost()).fenced(token);
    const text = `#!/usr/bin/env bash\nflock -n ${STATE}/lock echo "\${NODE^^}"; echo oops >&2; sleep 600 &\nexit 3`;
    expect(await changes.script(text, { NODE: "it's $x" }, 60_000)).toEqual({ code: 3, output: "IT'S $X\noops\n" });
    expect(await box.sh(`ls -A ${STATE}`)).toBe('fence\nlock\n');
  });

  test('is stopped when its time is up', async () => {
    const changes = (await freshHost()).fenced(token);
    expect(await changes.script('sleep 600', {}, 100)).toEqual({ code: 124, output: '' });
  });
});

test('routes of both families are found by their protocol number', async () => {
  const host = await freshHost();
  expect(await host.routes(173)).toEqual([]);
  await box.sh(`ip link add near type veth peer name far; ip link set near up; ip link set far up
    ip addr add 10.0.0.1/24 dev near; ip addr add fd00::1/64 dev near nodad
    ip route add 10.244.1.0/24 via 10.0.0.2 proto 173; ip route add 10.244.2.0/24 via 10.0.0.3
    ip route add 10.244.3.1/32 via 10.0.0.4 proto 173; ip route add fd01::/64 via fd00::2 proto 173`);
  expect(await host.routes(173)).toEqual([
    { to: '10.244.1.0/24', via: '10.0.0.2' },
    { to: '10.244.3.1/32', via: '10.0.0.4' },
    { to: 'fd01::/64', via: 'fd00::2' },
  ]);
});

test('a probe tells an open port from a closed one', async () => {
  const host = await freshHost();
  const server = createServer();
  const port = await listen(server);
  expect(await host.probe('127.0.0.1', port)).toBe('open');
  await once(server.close(), 'close');
  expect(await host.probe('127.0.0.1', port)).toBe('closed');
});
