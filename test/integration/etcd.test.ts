import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createWriteStream } from 'node:fs';
import { createSecureServer } from 'node:http2';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { etcdOver } from '../../access/etcd/client.ts';
import { frame } from '../../access/net/grpc.ts';
import type { Dial } from '../../access/transport.ts';
import { etcdContract } from '../contract/etcd.ts';
import { command } from '../lab/process.ts';
import { etcdBin } from '../lab/tools.ts';
import { dialTo, makePki, newPeerUrl, type Pki, startEtcd } from './control-plane.ts';
import { freePort } from './sandbox.ts';
import { unreliable } from './unreliable.ts';

type Member = Awaited<ReturnType<typeof startEtcd>>;

etcdContract('a real etcd', async () => {
  const pki = await makePki();
  const [one, two] = [await newPeerUrl(), await newPeerUrl()];
  const first = await startEtcd(pki, 'one', one);
  let second: Member | undefined;
  return {
    first: { etcd: first.etcd, name: 'one', peerUrl: one },
    second: {
      name: 'two',
      peerUrl: two,
      start: async () => (second = await startEtcd(pki, 'two', two, { one })).etcd,
      kill: async () => second?.kill(),
    },
    unusedPeerUrl: await newPeerUrl(),
    async stop() {
      await Promise.all([first.stop(), second?.stop()]);
      await pki.remove();
    },
  };
});

describe('the etcd client', () => {
  let pki: Pki;
  let member: Member;
  let peerUrl: string;

  async function etcdctl(args: string[], input?: Buffer) {
    const access = [`--endpoints=${member.url}`, `--cacert=${pki.ca}`, `--cert=${pki.cert}`, `--key=${pki.key}`];
    return command(join(await etcdBin(), 'etcdctl'), [...access, ...args], { input });
  }
  function client(dial: Dial, address = '127.0.0.1', credentials = pki.credentials) {
    const etcd = etcdOver(dial, address, credentials);
    onTestFinished(() => etcd.close());
    return etcd;
  }

  beforeAll(async () => {
    pki = await makePki();
    peerUrl = await newPeerUrl();
    member = await startEtcd(pki, 'one', peerUrl);
    for (let key = 0; key < 12; key++) await etcdctl(['put', `key-${key}`], randomBytes(1 << 20));
  });
  afterAll(async () => {
    await member.stop();
    await pki.remove();
  });

  test('gives the member id that etcdctl gives, to the last of 64 bits', async () => {
    const [hex] = (await etcdctl(['member', 'list'])).split(',');
    expect((await member.etcd.status()).id).toBe(BigInt(`0x${hex}`).toString());
  });

  test('takes a snapshot that etcdutl verifies and restores', async () => {
    const [file, etcdutl] = [join(pki.dir, 'snapshot.db'), join(await etcdBin(), 'etcdutl')];
    await pipeline(await member.etcd.snapshot(), createWriteStream(file));
    await command(etcdutl, ['snapshot', 'restore', file, `--data-dir=${join(pki.dir, 'restored')}`]);
    expect(JSON.parse(await command(etcdutl, ['snapshot', 'status', file, '-w', 'json'])).revision).toBe(13);
  });

  test('fails a snapshot that is cut short', async () => {
    const link = unreliable(dialTo(member.port));
    const snapshot = await client(link.dial).snapshot();
    await once(snapshot, 'readable');
    link.drop();
    await expect(buffer(snapshot)).rejects.toMatchObject({ name: 'Failure', kind: 'transient' });
  });

  test('fails a snapshot that does not match its checksum', async () => {
    // One SnapshotResponse, whose blob (field 3) is 64 zero bytes.
    const reply = frame(Buffer.concat([Buffer.from([0x1a, 64]), Buffer.alloc(64)]));
    const server = createSecureServer(pki.credentials, (_request, response) => {
      response.addTrailers({ 'grpc-status': '0' });
      response.end(reply);
    });
    const port = await freePort();
    await once(server.listen(port, '127.0.0.1'), 'listening');
    onTestFinished(() => void server.close());
    await expect(buffer(await client(dialTo(port)).snapshot())).rejects.toThrow('does not match its checksum');
  });

  test('goes on working after a snapshot is abandoned', async () => {
    const snapshot = await member.etcd.snapshot();
    await once(snapshot, 'readable');
    await once(snapshot.destroy(), 'close');
    expect(await member.etcd.status()).toMatchObject({ healthy: true });
  });

  test.each(['::1', '0:0:0:0:0:0:0:1'])('accepts a certificate for the IPv6 address %s', async (address) => {
    expect(await client(dialTo(member.port), address).status()).toMatchObject({ healthy: true });
  });

  test.each(['127.0.0.2', '::2'])('refuses a certificate that does not list %s', async (address) => {
    await expect(client(dialTo(member.port), address).status()).rejects.toMatchObject({
      kind: 'refused',
      message: expect.stringContaining(`not valid for ${address}`),
    });
  });

  test("refuses another cluster's etcd", async () => {
    const other = await makePki();
    await other.remove();
    const etcd = client(dialTo(member.port), '127.0.0.1', { ...pki.credentials, ca: other.credentials.ca });
    await expect(etcd.status()).rejects.toMatchObject({ kind: 'refused' });
  });

  test("reports an unhealthy cluster as transient, in etcd's words, and then removes a dead voter", async () => {
    const [two, three] = [await newPeerUrl(), await newPeerUrl()];
    const eventually = (work: () => Promise<unknown>) => vi.waitFor(work, { timeout: 60_000, interval: 100 });
    async function grow(name: string, url: string, others: Record<string, string>) {
      await eventually(() => member.etcd.addLearner(url));
      const joined = await startEtcd(pki, name, url, others);
      onTestFinished(joined.stop);
      const { id } = await joined.etcd.status();
      await eventually(async () => expect(await member.etcd.promote(id)).toBe(true));
      return { id, kill: joined.kill };
    }
    await grow('two', two, { one: peerUrl });
    const third = await grow('three', three, { one: peerUrl, two });
    await third.kill();
    await expect(member.etcd.addLearner(await newPeerUrl())).rejects.toMatchObject({
      kind: 'transient',
      message: expect.stringContaining('etcdserver: unhealthy cluster'),
    });
    await eventually(() => member.etcd.remove(third.id));
    expect((await member.etcd.members()).map(({ name }) => name).sort()).toEqual(['one', 'two']);
  });
});
