// Bastions, OpenSSH's configuration and secrets, against a real sshd and a real sudo.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { copyFileSync, mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { createServer, type Socket } from 'node:net';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { rootShell } from '../../access/host/shell.ts';
import { lingering } from '../../access/net/lingering.ts';
import { askWith } from '../../access/prompt.ts';
import { routeTo } from '../../access/ssh/route.ts';
import { PLAYGROUND as P } from '../contract/host.ts';
import { command } from '../lab/process.ts';
import { freePort, listen } from './sandbox.ts';
import * as fixture from './ssh-fixture.ts';

const { failure, fingerprint, host, key, patiently, pool, publicKey, target, token, transport, wire } = fixture;
const inHome = (...path: string[]) => join(fixture.home, ...path);
const sshdLog = () => fixture.box.sh('cat /run/sshd/log');
const bastionAt = (port: number, more = {}) => ({ host: '127.0.0.1', port, user: 'bash', ...more });

function answers(...replies: string[]) {
  const asked: string[] = [];
  askWith(async (question) => replies[asked.push(question) - 1] ?? '');
  return asked;
}

describe('a bastion', () => {
  test('carries all hosts on one connection, is pinned, and is dialled again after it drops', async () => {
    const [gate, behind, reach] = [await wire(), await wire(), pool()];
    const hosts = ['root', 'bash', 'csh'].map((user) =>
      reach({ user, port: behind.port, bastion: bastionAt(gate.port) }),
    );
    await Promise.all(hosts.map((each) => each.list('/')));
    expect([gate.connections, behind.connections]).toEqual([1, 3]);
    expect(readdirSync(inHome('host-keys'))).toContain(`127.0.0.1_${gate.port}.json`);

    const upload = () =>
      hosts[0].fenced(token).upload({ path: `${P}/a`, mode: 0o644 }, Readable.from([Buffer.alloc(5e6)]));
    gate.cutAfter(1e6);
    await expect(upload()).rejects.toMatchObject(failure('transient', 'SshConnectionLost', 'bastion'));
    await Promise.all([upload(), ...hosts.map((each) => each.list('/'))]);
    expect(await fixture.box.sh(`stat -c %s ${P}/a`)).toBe('5000000\n');
    expect(gate.connections).toBe(2);
  });

  test('lets only so many handshakes through at once', async () => {
    const open: Socket[] = [];
    const mute = createServer((socket) => open.push(socket.on('error', () => undefined)));
    onTestFinished(() => void mute.close());
    const [port, reach, bastion] = [await listen(mute), pool(), bastionAt(fixture.box.port, { maxHandshakes: 2 })];
    const logins = Promise.allSettled(
      ['a', 'b', 'c', 'd', 'e'].map((user) => reach({ user, port, bastion }).hostKey()),
    );
    // Each of the five logins is tried twice.
    for (let round = 0; round < 5; round++) {
      await expect.poll(() => open.length, patiently).toBeGreaterThanOrEqual(2);
      // A whole login by another way gives any further handshake time to arrive.
      await host().list('/');
      expect(open).toHaveLength(2);
      for (const socket of open.splice(0)) socket.destroy();
    }
    await logins;
  });

  test("has its faults told apart from the host's", async () => {
    const [{ port }, closed] = [fixture.box, await freePort()];
    const cases = [
      [bastionAt(port, { user: 'noforwarding' }), 'refused', 'BastionForwarding', `:${port}`, 'AllowTcpForwarding'],
      [
        bastionAt(port, { hostKey: await fingerprint('stranger') }),
        'refused',
        'HostKeyChanged',
        'bastion',
        'ssh.bastion.hostKey',
      ],
      [bastionAt(closed), 'transient', 'SshUnreachable', `bastion 127.0.0.1:${closed}`, 'ssh.bastion.port'],
    ] as const;
    for (const [bastion, kind, name, reason, remedy] of cases)
      await expect(host({ bastion }).list('/')).rejects.toMatchObject(failure(kind, name, reason, remedy));
    await expect(host({ port: closed, bastion: bastionAt(port) }).list('/')).rejects.toMatchObject(
      failure('transient', 'SshUnreachable', `cannot connect to 127.0.0.1:${closed}`, 'host is up'),
    );
  });

  test('that refuses the login is not asked again for each host', async () => {
    const [gate, reach] = [await wire(), pool()];
    const bastion = bastionAt(gate.port, { keyFile: key('stranger') });
    for (const user of ['root', 'bash', 'csh'])
      await expect(reach({ user, bastion }).list('/')).rejects.toMatchObject(failure('refused', 'SshLogin', 'bastion'));
    expect(gate.connections).toBe(1);
  });
});

describe('~/.ssh/config', () => {
  function configure(lines: string) {
    mkdirSync(inHome('.ssh'), { recursive: true });
    writeFileSync(inHome('.ssh/config'), lines, { mode: 0o600 });
  }
  const silent = { host: 'node', port: 22, keyFile: undefined };
  const whoAmI = async (ssh = {}) => String((await transport({ ...silent, ...ssh }).exec('id -un')).stdout).trim();
  const everywhere = () => `Host *\n HostName 127.0.0.1\n Port ${fixture.box.port}\n IdentityFile ${key('user')}\n`;

  test('gives the name, port, user, key and jumps through Include and Match, and the cluster file wins', async () => {
    const [first, second] = [await wire(), await wire()];
    configure(`Include "${inHome('more')}"\nHost outer\n Port ${first.port}\n User bash\n${everywhere()}`);
    const more = `Match originalhost node\r\n  User csh\r\n  ProxyJump outer,bash@inner:${second.port}\r\n`;
    writeFileSync(inHome('more'), more, { mode: 0o600 });
    expect(await whoAmI()).toBe('csh');
    expect([first.connections, second.connections]).toEqual([1, 1]);
    expect(await whoAmI({ user: 'root', stated: ['user'], bastion: 'none' })).toBe('root');
    expect(await whoAmI({ user: 'bash', bastion: { host: 'outer' } })).toBe('bash');
    expect([first.connections, second.connections]).toEqual([2, 1]);
    expect(await whoAmI({ host: 'other' })).toBe('root');
    expect(await routeTo(target({ ...silent, stated: ['port'] }))).toMatchObject({ port: 22 });
  });

  test('says where the known hosts are, under which name, and whether they are the only ones', async () => {
    configure(
      `${everywhere()} UserKnownHostsFile "${inHome('my hosts')}"\n HostKeyAlias n1\n StrictHostKeyChecking yes\n`,
    );
    askWith(undefined, async () => true);
    await expect(pool()({ ...silent, hostKeys: 'ask' }).hostKey()).rejects.toMatchObject(
      failure('refused', 'HostKeyUnknown'),
    );
    writeFileSync(inHome('my hosts'), `n1 ${publicKey('ecdsa')}`);
    expect(await pool()(silent).hostKey()).toBe(await fingerprint('ecdsa'));
  });

  test('has its ProxyCommand run, and named when it fails', async () => {
    const behind = await wire();
    const relay = `const s = require('net').connect(${behind.port}, '%h'); process.stdin.pipe(s).pipe(process.stdout)`;
    const broken = `Host broken\n ProxyCommand sh -c 'echo no route to %n >&2; exit 3'\n`;
    configure(`${broken}${everywhere()} ProxyCommand "${process.execPath}" -e "${relay}"\n`);
    expect(await whoAmI()).toBe('root');
    expect(behind.connections).toBe(1);
    await expect(whoAmI({ host: 'broken' })).rejects.toMatchObject(
      failure('transient', 'SshUnreachable', 'ProxyCommand ended with 3 (no route to broken)'),
    );
  });

  test.each([
    ['Prot 22', 'line 1'],
    ['Host node\n ProxyJump b\nHost b\n ProxyJump node', 'circle'],
  ])('%j is refused', async (lines, reason) => {
    configure(`${lines}\n${everywhere()}`);
    await expect(whoAmI()).rejects.toMatchObject(failure('refused', 'SshConfig', reason));
  });
});

describe('a passphrase', () => {
  async function locked() {
    copyFileSync(key('user'), inHome('locked'));
    await command('ssh-keygen', ['-p', '-a', '1', '-N', 'open sesame', '-f', inHome('locked')]);
    return inHome('locked');
  }

  test('comes from a reference, and a wrong one is not shown', async () => {
    const keyFile = await locked();
    writeFileSync(inHome('phrase'), '\uFEFFopen sesame\r\n');
    expect(await host({ keyFile, passphrase: { file: inHome('phrase') } }).list('/')).toContain('etc');
    const list = () => host({ keyFile, passphrase: { env: 'PHRASE' } }).list('/');
    await expect(list()).rejects.toThrow(/PHRASE .*is not set/);
    vi.stubEnv('PHRASE', 'hunter2');
    const error = await list().catch((caught) => caught);
    expect(error).toMatchObject(failure('refused', 'SshKey', 'PHRASE'));
    expect(JSON.stringify(error)).not.toContain('hunter2');
  });

  test('is asked for once for all hosts and their bastion, and again after a slip', async () => {
    const [keyFile, asked, reach] = [await locked(), answers('slip', 'open sesame'), pool()];
    const bastion = bastionAt(fixture.box.port);
    await Promise.all(['root', 'bash', 'csh'].map((user) => reach({ user, keyFile, bastion }).list('/')));
    expect(asked).toEqual([`Passphrase for ${keyFile}`, `Try again. Passphrase for ${keyFile}`]);
  });

  test('is typed unseen at a terminal, while other output waits', async () => {
    const program = `import { askHidden } from './cli/ask-secret.ts';
      const answer = askHidden('Secret', new AbortController().signal);
      process.stderr.write('progress\\n');
      console.error(String((await answer) === 'hunter2'));`;
    const env = { ...process.env, TERM: 'xterm', PROGRAM: program, SHELL: '/bin/sh' };
    const line = `"${process.execPath}" --import tsx --input-type=module -e "$PROGRAM"`;
    const terminal = spawn('script', ['-qec', line, '/dev/null'], { env });
    let screen = '';
    terminal.stdout.on('data', (chunk) => (screen += chunk));
    await expect.poll(() => screen, patiently).toBe('Secret: ');
    terminal.stdin.write('hunter22\x7f\r');
    await once(terminal, 'close');
    expect(screen).toBe('Secret: \r\x1b[Kprogress\r\ntrue\r\n');
  });
});

describe('a sudo password', () => {
  const PASSWORD = `p'a$s "wörd\\`;
  const sudoPassword = { env: 'SUDO_SECRET' };
  beforeAll(async () => {
    const hash = (await command('openssl', ['passwd', '-6', PASSWORD])).trim();
    await fixture.box.sh(`sed -i 's|^password:[^:]*|password:${hash}|' /etc/shadow
      printf 'auth required pam_unix.so nodelay\\naccount required pam_permit.so\\nsession required pam_permit.so\\n' >/etc/pam.d/sudo
      echo 'Defaults timestamp_timeout=0, logfile=/run/sudo.log, loglinelen=0' >>/etc/sudoers`);
  });
  const wrongGuesses = async () => Number(await fixture.box.sh('grep -c incorrect /run/sudo.log || true'));

  test.each(['password', 'awkward', 'root'])(
    "is in no input, command line or environment of %s's scripts",
    async (user) => {
      vi.stubEnv('SUDO_SECRET', PASSWORD);
      const shell = rootShell(transport({ user, sudoPassword }));
      expect(String(await shell.run('id -u; cat', [], { stdin: Readable.from(['in', 'put']) }))).toBe('0\ninput');
      expect(await text((await shell.open('printf %s "$READY"; cat', [])).end('streamed'))).toBe('streamed');
      const seen = String(await shell.run('cat /proc/[0-9]*/cmdline /proc/[0-9]*/environ; true'));
      expect(seen).toContain('slipway');
      expect(seen).not.toContain('wörd');
    },
  );

  test('is not sent once sudo stops asking for it', async () => {
    vi.stubEnv('SUDO_SECRET', PASSWORD);
    const shell = rootShell(transport({ user: 'password', sudoPassword }));
    await shell.run(`echo 'password ALL=(root) NOPASSWD: ALL' >>/etc/sudoers`);
    fixture.cleanUps.push(() => fixture.box.sh(`sed -i '$d' /etc/sudoers`));
    expect(String(await shell.run('cat', [], { stdin: 'input' }))).toBe('input');
  });

  test('that is wrong is tried once in the whole fleet and never shown, and its correction is picked up', async () => {
    vi.stubEnv('SUDO_SECRET', 'hunter2');
    const [before, reach, other] = [await wrongGuesses(), pool(), await wire()];
    const hosts = [fixture.box.port, other.port].map((port) => reach({ user: 'password', port, sudoPassword }));
    const errors = await Promise.all([...hosts, ...hosts].map((each) => each.list('/').catch((caught) => caught)));
    for (const error of errors) expect(error).toMatchObject(failure('refused', 'SudoPassword', 'SUDO_SECRET'));
    expect(JSON.stringify(errors) + (await sshdLog())).not.toContain('hunter2');
    expect(await wrongGuesses()).toBe(before + 1);
    vi.stubEnv('SUDO_SECRET', PASSWORD);
    expect(await hosts[1].list('/')).toContain('etc');
  });

  test('is asked for once, and only where sudo wants one', async () => {
    const [asked, reach, other] = [answers('slip', PASSWORD), pool(), await wire()];
    await reach({ user: 'awkward' }).list('/');
    await expect(reach({ user: 'terminal' }).list('/')).rejects.toMatchObject(
      failure('refused', 'Sudo', '', '!requiretty'),
    );
    expect(asked).toEqual([]);
    await Promise.all([fixture.box.port, other.port].map((port) => reach({ user: 'password', port }).facts()));
    expect(asked).toEqual(['sudo password of password', 'Try again. sudo password of password']);
  });
});

describe('the limit on connections', () => {
  test('closes those longest unused, never one in use, and they come back when needed', async () => {
    const [line, reach] = [await wire(), pool({ maxConnections: 2 })];
    const [busy, ...rest] = ['root', 'bash', 'csh', 'hardened'].map((user) => reach({ user, port: line.port }));
    const script = busy.fenced(token).script('until [ -e /run/go ]; do sleep 0.05; done', {}, 60_000);
    for (const each of rest) await each.list('/');
    await expect.poll(line.open, { timeout: 20_000 }).toBe(2);
    await fixture.box.sh('touch /run/go');
    expect((await script).code).toBe(0);
    expect(await rest[0].list('/')).toContain('etc');
    expect(line.connections).toBe(5);
  });

  test('is not defeated by a client that keeps its socket', async () => {
    vi.useFakeTimers();
    onTestFinished(() => void vi.useRealTimers());
    const made: { open: boolean }[] = [];
    const client = lingering(() => {
      const state = { open: true };
      made.push(state);
      const pull = (ms: number) => new Promise((done) => setTimeout(() => done(state.open), ms));
      return { pull, close: () => void (state.open = false) };
    });
    for (const round of [1, 2]) {
      const pulls = Promise.all([client.pull(1), client.pull(60_000)]);
      await vi.runAllTimersAsync();
      expect(await pulls).toEqual([true, true]);
      expect(made).toEqual(Array(round).fill({ open: false }));
    }
  });
});
