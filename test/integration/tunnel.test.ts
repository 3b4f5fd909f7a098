// Both kinds of client over connections that misbehave, and over a real SSH channel.
import { generateKeyPairSync } from 'node:crypto';
import { once } from 'node:events';
import { connect } from 'node:net';
import type { Duplex } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { inspect } from 'node:util';
import ssh2 from 'ssh2';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { etcdOver } from '../../access/etcd/client.ts';
import type { Credentials } from '../../access/host.ts';
import { kubernetesOver } from '../../access/kubernetes/api.ts';
import type { Dial } from '../../access/transport.ts';
import { Failure } from '../../cluster/problem.ts';
import { command } from '../lab/process.ts';
import { type ControlPlane, dialTo, startControlPlane } from './control-plane.ts';
import { freePort } from './sandbox.ts';
import { unreliable } from './unreliable.ts';

let plane: ControlPlane;
beforeAll(async () => void (plane = await startControlPlane()));
afterAll(() => plane.stop());

const TRANSIENT = { name: 'Failure', kind: 'transient' };
const eventually = (check: () => unknown) => vi.waitFor(check, { timeout: 30_000 });

const clients = [
  {
    name: 'the etcd client',
    port: () => plane.etcdPort,
    over(dial: Dial, credentials: Credentials) {
      const etcd = etcdOver(dial, '127.0.0.1', credentials);
      return { works: async () => (await etcd.members()).length === 1, close: etcd.close };
    },
  },
  {
    name: 'the Kubernetes client',
    port: () => plane.port,
    over(dial: Dial, credentials: Credentials) {
      const api = kubernetesOver(dial, '::1', plane.port, credentials, 3000);
      return { works: async () => (await api.text('/livez/ping')) === 'ok', close: api.close };
    },
  },
];

/** Channels of an SSH connection to a server in this process, which forwards them to one loopback port. */
async function overSsh(port: number) {
  const key = generateKeyPairSync('ec', { namedCurve: 'P-256' }).privateKey.export({ type: 'sec1', format: 'pem' });
  const server = new ssh2.Server({ hostKeys: [key] }, (peer) => {
    peer.on('error', () => undefined).on('authentication', (login) => login.accept());
    peer.on('tcpip', (accept) => {
      const [channel, socket] = [accept(), connect(port, '127.0.0.1')];
      channel.on('end', () => channel.close()).on('close', () => socket.destroy());
      channel.pipe(socket.on('error', () => channel.close())).pipe(channel);
    });
  });
  const sshPort = await freePort();
  await once(server.listen(sshPort, '127.0.0.1'), 'listening');
  const client = new ssh2.Client().connect({ host: '127.0.0.1', port: sshPort, username: 'test' });
  await once(client, 'ready');
  onTestFinished(() => void (client.destroy(), server.close()));
  const open = new Set<Duplex>();
  const dial: Dial = () =>
    new Promise((resolve, reject) =>
      client.forwardOut('127.0.0.1', 0, '127.0.0.1', port, (error, channel) => {
        if (error) return reject(error);
        open.add(channel.once('close', () => open.delete(channel)));
        resolve(channel);
      }),
    );
  return { dial, open, cut: () => client.destroy() };
}

describe.each(clients)('$name', ({ port, over }) => {
  function start(dial: Dial, credentials = plane.credentials) {
    const client = over(dial, credentials);
    onTestFinished(client.close);
    return client;
  }

  test('keeps its connection between calls, and gives it up at close', async () => {
    const link = unreliable(dialTo(port()));
    const client = start(link.dial);
    expect([await client.works(), await client.works(), link.dialled()]).toEqual([true, true, 1]);
    client.close();
    await eventually(() => expect(link.open()).toBe(0));
    await expect(client.works()).rejects.toMatchObject(TRANSIENT);
    expect(link.dialled()).toBe(1);
  });

  test.each([undefined, new Error('reset')])('replaces a connection that was dropped with %s', async (error) => {
    const link = unreliable(dialTo(port()));
    const client = start(link.dial);
    await client.works();
    link.drop(error);
    await new Promise(setImmediate);
    expect([await client.works(), link.dialled()]).toEqual([true, 2]);
  });

  test('replaces a connection that the server has closed', async () => {
    const link = unreliable(dialTo(port()));
    const client = start(link.dial);
    await client.works();
    link.end();
    await eventually(() => expect(link.open()).toBe(0));
    expect([await client.works(), link.dialled()]).toEqual([true, 2]);
  });

  test('gives up on hung connections, and replaces them all', async () => {
    const link = unreliable(dialTo(port()));
    const client = start(link.dial);
    await Promise.all([client.works(), client.works(), client.works()]);
    link.hang();
    await expect(client.works()).rejects.toMatchObject({ ...TRANSIENT, message: expect.stringContaining('timed out') });
    expect(await client.works()).toBe(true);
    expect(link.open()).toBe(1);
  });

  test('fails the calls under way when it is closed', async () => {
    const link = unreliable(dialTo(port()));
    const client = start(link.dial);
    await client.works();
    link.hang();
    const calls = Promise.allSettled(Array.from({ length: 6 }, client.works));
    await new Promise(setImmediate);
    client.close();
    const reason = { ...TRANSIENT, message: expect.not.stringContaining('timed out') };
    for (const call of await calls) expect(call).toMatchObject({ reason });
    await eventually(() => expect(link.open()).toBe(0));
  });

  test('gives up on a slow dial, and closes the connection if it comes after all', async () => {
    const link = unreliable(dialTo(port()));
    const late = await link.dial();
    let arrive = () => {};
    const client = start(() => new Promise((resolve) => (arrive = () => resolve(late))));
    await expect(client.works()).rejects.toMatchObject(TRANSIENT);
    arrive();
    await eventually(() => expect(link.open()).toBe(0));
  });

  test("passes on a dial's own Failure, and dials again for the next call", async () => {
    const failure = new Failure('refused', { name: 'SSH', reason: 'Forwarding is off.', remedy: 'Turn it on.' });
    const client = start(vi.fn(dialTo(port())).mockRejectedValueOnce(failure));
    await expect(client.works()).rejects.toBe(failure);
    expect(await client.works()).toBe(true);
  });

  test('tells every waiting call why the dial failed', async () => {
    const client = start(dialTo(await freePort()));
    const reason = { ...TRANSIENT, message: expect.stringContaining('ECONNREFUSED') };
    for (const call of await Promise.allSettled(Array.from({ length: 9 }, client.works))) {
      expect(call).toMatchObject({ reason });
    }
  });

  test('refuses a damaged key without quoting it', async () => {
    const key = plane.credentials.key.slice(0, 100);
    const error = await start(dialTo(port()), { ...plane.credentials, key })
      .works()
      .catch((error) => error);
    expect(error).toMatchObject({ kind: 'refused' });
    expect(inspect(error)).not.toContain(key.slice(40, 60));
  });

  test('works over an SSH channel, and frees it at close', async () => {
    const ssh = await overSsh(port());
    const client = start(ssh.dial);
    expect(await Promise.all(Array.from({ length: 20 }, client.works))).not.toContain(false);
    client.close();
    await eventually(() => expect(ssh.open.size).toBe(0));
  });

  test('fails as transient when the SSH connection is cut', async () => {
    const ssh = await overSsh(port());
    const client = start(ssh.dial);
    await client.works();
    ssh.cut();
    await expect(client.works()).rejects.toMatchObject(TRANSIENT);
  });
});

test('a process ends by itself once its clients are closed', async () => {
  const script = `
    import { etcdOver } from './access/etcd/client.ts';
    import { kubernetesOver } from './access/kubernetes/api.ts';
    import { dialTo } from './test/integration/control-plane.ts';
    const credentials = JSON.parse(process.env.CREDENTIALS);
    const etcd = etcdOver(dialTo(${plane.etcdPort}), '127.0.0.1', credentials);
    const api = kubernetesOver(dialTo(${plane.port}), '127.0.0.1', ${plane.port}, credentials, 3_600_000);
    console.log((await etcd.status()).healthy, await api.text('/livez/ping'));
    etcd.close();
    api.close();`;
  const env = { CREDENTIALS: JSON.stringify(plane.credentials), FORCE_COLOR: '0' };
  expect(await command(process.execPath, ['--import=tsx', '--input-type=module', '-e', script], { env })).toBe(
    'true ok\n',
  );
});

test('a snapshot larger than every window crosses an SSH channel, and calls go on while nobody reads it', async () => {
  for (let index = 0; index < 16; index++) {
    const data = { filler: 'x'.repeat(1_000_000) };
    await plane.api.apply({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: `large-${index}` }, data });
  }
  const etcd = etcdOver((await overSsh(plane.etcdPort)).dial, '127.0.0.1', plane.credentials);
  onTestFinished(etcd.close);
  const snapshot = await etcd.snapshot();
  await once(snapshot, 'readable');
  for (let call = 0; call < 20; call++) expect(await etcd.status()).toMatchObject({ healthy: true });
  expect((await buffer(snapshot)).length).toBeGreaterThan(16_000_000);
});
