import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { command } from '../lab/process.ts';
import { freePort, listen, sshSandbox } from './sandbox.ts';
import { box, cleanUps, failure, fingerprint, home, host, key, knownHosts, publicKey, wire } from './ssh-fixture.ts';

describe('logging in', () => {
  test('works through an agent', async () => {
    vi.stubEnv('SSH_AUTH_SOCK', join(home, 'agent'));
    const agent = spawn('ssh-agent', ['-D', '-a', join(home, 'agent')]);
    onTestFinished(() => void agent.kill());
    await once(agent.stdout, 'data');
    await expect(host({ keyFile: undefined }).list('/')).rejects.toMatchObject(
      failure('refused', 'SshAgent', 'holds none', 'ssh-add'),
    );
    await command('ssh-add', [key('stranger'), key('user')]);
    expect(await host({ keyFile: undefined }).list('/')).toContain('etc');
  });

  test.each(['', '/run/slipway-no-such-agent'])('with SSH_AUTH_SOCK=%j asks for a key file', async (socket) => {
    vi.stubEnv('SSH_AUTH_SOCK', socket);
    await expect(host({ keyFile: undefined }).list('/')).rejects.toMatchObject(
      failure('refused', 'SshAgent', '', 'ssh.keyFile'),
    );
  });

  test('names what is wrong with a key file', async () => {
    const generate = (name: string, ...flags: string[]) =>
      command('ssh-keygen', ['-q', '-t', 'ecdsa', '-a', '1', '-f', join(home, name), ...flags]);
    await generate('locked', '-N', 'passphrase');
    await generate('locked-pem', '-N', 'passphrase', '-m', 'PEM');
    await generate('pkcs8', '-N', '', '-m', 'PKCS8');
    writeFileSync(join(home, 'empty'), '');
    const cases = {
      locked: 'passphrase',
      'locked-pem': 'passphrase',
      pkcs8: 'PKCS#8',
      'pkcs8.pub': 'public key',
      empty: 'is not',
      absent: 'cannot be read',
    };
    for (const [name, reason] of Object.entries(cases)) {
      await expect(host({ keyFile: join(home, name) }).list('/')).rejects.toMatchObject(
        failure('refused', 'SshKey', reason),
      );
    }
  });

  test('takes a key file with Windows line ends', async () => {
    writeFileSync(join(home, 'crlf'), readFileSync(key('user'), 'utf8').replaceAll('\n', '\r\n'));
    expect(await host({ keyFile: join(home, 'crlf') }).list('/')).toContain('etc');
  });

  test('with the wrong key is refused, and to a closed port is transient', async () => {
    await expect(host({ keyFile: key('stranger') }).list('/')).rejects.toMatchObject(
      failure('refused', 'SshLogin', 'root'),
    );
    const port = await freePort();
    await expect(host({ port }).list('/')).rejects.toMatchObject(failure('transient', 'SshUnreachable', `:${port}`));
  });
});

describe('a host key', () => {
  test('is pinned at first sight, refused once changed, and pinned anew by ssh.hostKey', async () => {
    const line = await wire();
    const { port } = line;
    expect(await host({ port }).hostKey()).toBe(await fingerprint('ed25519'));
    const reinstalled = await sshSandbox();
    onTestFinished(() => reinstalled.stop());
    line.to = reinstalled.port;
    const ssh = { port, keyFile: reinstalled.outside('/run/keys/user') };
    await expect(host(ssh).list('/')).rejects.toMatchObject(failure('refused', 'HostKeyChanged', home, 'ssh.hostKey'));
    const hostKey = (await reinstalled.sh('ssh-keygen -lf /run/keys/ecdsa.pub')).split(' ')[1];
    expect(await host({ ...ssh, hostKey }).hostKey()).toBe(hostKey);
    expect(await host(ssh).hostKey()).toBe(hostKey);
  });

  test('that is not ssh.hostKey is refused, whatever known_hosts says', async () => {
    writeFileSync(knownHosts(), `[127.0.0.1]:${box.port} ${publicKey('ed25519')}`);
    const refused = host({ hostKey: await fingerprint('stranger') }).list('/');
    await expect(refused).rejects.toMatchObject(failure('refused', 'HostKeyChanged', await fingerprint('ed25519')));
  });

  test('under strict is never pinned, and is found in a hashed known_hosts by port and type', async () => {
    writeFileSync(knownHosts(), `127.0.0.2 ${publicKey('ed25519')}`);
    await expect(host({ hostKeys: 'strict' }).list('/')).rejects.toMatchObject(failure('refused', 'HostKeyUnknown'));
    writeFileSync(knownHosts(), `[127.0.0.1]:${box.port} ${publicKey('ecdsa')}`);
    await command('ssh-keygen', ['-H', '-f', knownHosts()]);
    expect(await host({ hostKeys: 'strict' }).hostKey()).toBe(await fingerprint('ecdsa'));
    expect(readdirSync(home)).not.toContain('host-keys');
  });

  test.each([
    ['', 'stranger', 'HostKeyChanged'],
    ['@revoked ', 'ed25519', 'HostKeyRevoked'],
  ])('is refused against the known_hosts line "%s%s"', async (marker, name, problem) => {
    writeFileSync(knownHosts(), `${marker}[127.0.0.1]:${box.port} ${publicKey(name)}`);
    await expect(host().list('/')).rejects.toMatchObject(failure('refused', problem, knownHosts()));
  });

  test('is not taken on trust when its pin cannot be read', async () => {
    await host().hostKey();
    const [pin] = readdirSync(join(home, 'host-keys'));
    writeFileSync(join(home, 'host-keys', pin), '{"format":2}');
    await expect(host().list('/')).rejects.toMatchObject(failure('refused', 'HostKeyStore', pin));
  });
});

test('one missed login is tried again, within the limit that the file sets', async () => {
  const line = await wire();
  const silent = createServer((socket) => void socket.on('error', () => undefined).resume());
  line.to = await listen(silent);
  silent.once('connection', () => (line.to = box.port));
  cleanUps.push(() => silent.close());
  expect(await host({ port: line.port, connectTimeout: 3 }).list('/')).toContain('etc');
  expect(line.connections).toBe(2);
});

test("a sudo that hangs on the host's own name is named, with the line that cures it", async () => {
  await box.sh(`printf '#!/bin/sh\\nsleep 9\\n' >/run/stall; chmod 755 /run/stall
    for program in sudo getent; do mount --bind /run/stall "$(command -v $program)"; done`);
  cleanUps.push(() => box.sh('umount -l "$(command -v sudo)" "$(command -v getent)"'));
  await expect(host({ user: 'bash' }).facts()).rejects.toMatchObject(
    failure('refused', 'SudoSlow', 'not in /etc/hosts', 'tee -a /etc/hosts'),
  );
});
