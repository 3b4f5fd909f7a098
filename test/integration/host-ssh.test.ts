import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer as httpServer } from 'node:http';
import { createServer as httpsServer } from 'node:https';
import { createServer } from 'node:net';
import { type Duplex, Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import fc from 'fast-check';
import { describe, expect, onTestFinished, test } from 'vitest';
import { quote } from '../../access/host/quote.ts';
import { rootShell } from '../../access/host/shell.ts';
import { socketDialer } from '../../access/host/socket.ts';
import { hostPool } from '../../access/pool.ts';
import { STATE } from '../../cluster/paths.ts';
import { hostContract, PLAYGROUND as P } from '../contract/host.ts';
import { command } from '../lab/process.ts';
import { aptInstall } from '../lab/tools.ts';
import { listen } from './sandbox.ts';
import {
  address,
  box,
  cleanUps,
  failure,
  home,
  host,
  patiently,
  target,
  token,
  transport,
  wire,
} from './ssh-fixture.ts';

hostContract('SSH through sudo, with a noisy German login, umask 0077 and a noexec /tmp,', () =>
  host({ user: 'awkward' }),
);

describe('the shell', () => {
  test('is the same whatever the login prints or sets', async () => {
    const shell = rootShell(transport({ user: 'awkward' }));
    expect(
      await shell.attempt('id -u; umask; echo $LC_ALL; cat; printf said >&2; exit 7', [], { stdin: 'in' }),
    ).toEqual({
      code: 7,
      stdout: Buffer.from('0\n0022\nC\nin'),
      stderr: 'said',
    });
    await host({ user: 'awkward' })
      .fenced(token)
      .write([{ path: `${P}/a/b`, mode: 0o644, content: '' }]);
    expect(await box.sh(`stat -c '%U %a' ${P} ${P}/a ${P}/a/b`)).toBe('root 755\nroot 755\nroot 644\n');
  });

  test.each(['root', 'bash', 'csh'])('any text arrives untouched through the login shell of %s', async (user) => {
    const connection = transport({ user });
    const word = fc.string({ unit: fc.constantFrom(...`'"\\!$\`%*~#;&|(){} \t\r\n-0c1aé😀\x01\x7f`), maxLength: 20 });
    const property = fc.asyncProperty(fc.array(word, { minLength: 20, maxLength: 40 }), async (words) => {
      const expected = words.map((text) => `${text}\0`).join('');
      expect(String(await rootShell(connection).run(`printf '%s\\0' "$@"`, words))).toBe(expected);
      expect(String((await connection.exec(`printf '%s\\0' ${words.map(quote).join(' ')}`)).stdout)).toBe(expected);
    });
    await fc.assert(property, { seed: 22, numRuns: 10 });
  });

  test('arguments are in no command line, environment or error', async () => {
    const shell = rootShell(transport({ user: 'bash' }));
    const seen = String(await shell.run('cat /proc/[0-9]*/cmdline /proc/[0-9]*/environ; true', ['hunter2']));
    expect(seen).toContain('sudo');
    expect(seen).not.toContain('hunter2');
    const error = await shell.run('echo "$1"; echo broken >&2; false', ['hunter2']).catch((caught) => caught);
    expect(error).toMatchObject(failure('transient', 'Command', 'broken'));
    expect(JSON.stringify(error)).not.toContain('hunter2');
  });

  test.each([
    ['password', 'Sudo', 'NOPASSWD'],
    ['terminal', 'Sudo', '!requiretty'],
    ['noforwarding', 'SshForwarding', 'AllowTcpForwarding'],
  ])('first contact as the user "%s" names the setting', async (user, name, setting) => {
    await expect(host({ user }).facts()).rejects.toMatchObject(failure('refused', name, address, setting));
  });

  test('first contact through a noisy login finds the facts and creates nothing', async () => {
    expect((await host({ user: 'awkward' }).facts()).bootId).toBe(
      (await box.sh('cat /proc/sys/kernel/random/boot_id')).trim(),
    );
    expect(await box.sh('ls -A /var/lib /tmp')).not.toContain('slipway');
  });
});

describe('a connection', () => {
  const large = randomBytes(3_000_000);

  test('that is cut in a write, upload or download fails it, keeps the old file, and is made again', async () => {
    const line = await wire();
    const remote = host({ port: line.port });
    const changes = remote.fenced(token);
    const file = { path: `${P}/a`, mode: 0o644 };
    await changes.upload(file, Readable.from([large]));
    const before = await remote.digests([file.path]);
    for (const work of [
      () => changes.write([{ ...file, content: 'x'.repeat(2_000_000) }]),
      () => changes.upload(file, Readable.from([Buffer.alloc(3_000_000)])),
      () => remote.download(file.path).then(buffer),
    ]) {
      line.cutAfter(1_000_000);
      await expect(work()).rejects.toMatchObject(failure('transient', 'SshConnectionLost'));
      await expect.poll(() => box.sh(`grep -la 'slipwa[y].[0-9]' /proc/[0-9]*/cmdline || true`), patiently).toBe('');
      expect(await remote.digests([file.path])).toEqual(before);
    }
    expect(await box.sh(`ls -A ${P}; ls -A ${STATE}`)).toBe('a\nfence\nlock\n');
    expect(line.connections).toBe(4);
  });

  test('that falls silent fails its probe rather than blame the far end, and a silent port times out', async () => {
    const line = await wire();
    const remote = host({ port: line.port });
    await remote.hostKey();
    line.silence();
    const mute = createServer();
    onTestFinished(() => void mute.close());
    const port = await listen(mute);
    await Promise.all([
      expect(remote.probe('127.0.0.1', port)).rejects.toMatchObject(
        failure('transient', 'SshConnectionLost', 'silent'),
      ),
      expect(host({ port }).list('/')).rejects.toMatchObject(failure('transient', 'SshUnreachable', 'no answer')),
    ]);
    expect(await remote.list('/')).toContain('etc');
  });

  test.each(['root', 'hardened'])('of %s serves many commands while many dials stay open', async (user) => {
    const [line, idle] = [await wire(), createServer()];
    onTestFinished(() => void idle.close());
    const [port, connection] = [await listen(idle), transport({ user, port: line.port })];
    const dials = await Promise.all(Array.from({ length: 12 }, () => connection.dial('127.0.0.1', port)));
    const numbers = Array.from({ length: 24 }, (_, index) => `${index}\n`);
    const outputs = await Promise.all(numbers.map((number) => connection.exec(`sleep 0.02; echo ${number}`)));
    expect(outputs.map(({ stdout }) => String(stdout))).toEqual(numbers);
    expect(dials.filter((dial) => dial.destroyed)).toEqual([]);
    expect(line.connections).toBe(1);
  });

  test('gives up on a command at its deadline, and recovers when such commands fill it', async () => {
    const connection = transport({ user: 'hardened' });
    await connection.hostKey();
    for (let count = 0; count < 2; count++) {
      await expect(connection.exec('sleep 600', { timeoutMs: 300 })).rejects.toMatchObject(
        failure('transient', 'CommandTimeout'),
      );
    }
    await expect.poll(async () => (await connection.exec('exit 4')).code, patiently).toBe(4);
  });

  test('in a pool is shared, made on first use, and closed when idle or with the pool', async () => {
    const line = await wire();
    const pool = hostPool({ home, knownHosts: [], idleSeconds: 1 });
    const remote = pool.host(target({ port: line.port }));
    expect(pool.host(target({ port: line.port }))).toBe(remote);
    expect(pool.host(target({ port: line.port, user: 'bash' }))).not.toBe(remote);
    expect(line.connections).toBe(0);
    await remote.list('/');
    await expect.poll(line.open, patiently).toBe(0);
    expect(await remote.list('/')).toContain('etc');
    await pool.close();
    await expect(remote.list('/')).rejects.toMatchObject(failure('transient', 'Closed'));
    await expect.poll(line.open, patiently).toBe(0);
  });
});

describe('dialling from the host', () => {
  test('a probe and a GET meet what listens there', async () => {
    const server = httpServer((request, response) => response.writeHead(503).end(request.url));
    const [port, remote] = [await listen(server), host()];
    expect(await remote.probe('127.0.0.1', port)).toBe('open');
    expect(await remote.get(`http://127.0.0.1:${port}/readyz?verbose`)).toEqual({
      status: 503,
      body: '/readyz?verbose',
    });
    await once(server.close(), 'close');
    expect(await remote.probe('127.0.0.1', port)).toBe('closed');
    await expect(remote.get(`http://127.0.0.1:${port}/`)).rejects.toMatchObject(failure('transient', 'Dial'));
  });

  test('a GET verifies the server when it is given a CA', async () => {
    const selfSigned = async (ip: string) => {
      const flags = `req -x509 -newkey ed25519 -nodes -keyout - -subj /CN=test -addext subjectAltName=IP:${ip}`;
      const pem = await command('openssl', flags.split(' '));
      return { key: pem, cert: pem };
    };
    const [right, misnamed] = [await selfSigned('127.0.0.1'), await selfSigned('127.0.0.2')];
    const server = httpsServer(right, (_request, response) => response.end('ok'));
    onTestFinished(() => void server.close());
    const [url, remote] = [`https://127.0.0.1:${await listen(server)}/`, host()];
    expect(await remote.get(url)).toEqual({ status: 200, body: 'ok' });
    expect(await remote.get(url, { ca: right.cert })).toEqual({ status: 200, body: 'ok' });
    await expect(remote.get(url, { ca: misnamed.cert })).rejects.toMatchObject(
      failure('transient', 'Http', 'certificate'),
    );
    server.setSecureContext(misnamed);
    await expect(remote.get(url, { ca: misnamed.cert })).rejects.toMatchObject(
      failure('transient', 'Http', 'altnames'),
    );
  });

  test.each([
    ['root', 'sshd'],
    ['awkward', 'perl'],
    ['awkward', 'python'],
  ])('%s reaches a root-only unix socket through %s', async (user, bridge) => {
    await box.sh(`mkdir -m 700 ${P}`);
    const server = createServer((socket) => socket.on('error', () => undefined).pipe(socket));
    await once(server.listen(box.outside(`${P}/echo.sock`)), 'listening');
    onTestFinished(() => void server.close());
    if (bridge === 'python') {
      await aptInstall('python3-minimal');
      await box.sh('mount --bind /bin/false /usr/bin/perl');
      cleanUps.push(() => box.sh('umount /usr/bin/perl'));
    }
    const connection = transport({ user });
    const dialSocket = socketDialer(connection, rootShell(connection));
    const socket: Duplex = await dialSocket(`${P}/echo.sock`);
    socket.write('ping');
    expect(String((await once(socket, 'data'))[0])).toBe('ping');
    const large = randomBytes(5_000_000);
    const echoed = buffer(socket);
    socket.end(large);
    expect((await echoed).equals(large)).toBe(true);
    await expect(dialSocket(`${P}/absent.sock`)).rejects.toMatchObject(failure('transient', 'Command', 'No such file'));
  });
});
