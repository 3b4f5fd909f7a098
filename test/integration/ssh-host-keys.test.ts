// Slipway logs in only where the host key is known or accepted, and never where ssh would refuse.
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test, vi } from 'vitest';
import { askWith } from '../../access/prompt.ts';
import { command } from '../lab/process.ts';
import { box, failure, fingerprint, home, host, key, knownHosts, pool, publicKey, wire } from './ssh-fixture.ts';

const ask = { hostKeys: 'ask' };
const refused = (login, name, reason = '') =>
  expect(login.list('/')).rejects.toMatchObject(failure('refused', name, reason));
const entry = (name: string, marker = '') => `${marker}[127.0.0.1]:${box.port} ${publicKey(name)}`;

function configure(line: string) {
  mkdirSync(join(home, '.ssh'), { recursive: true });
  writeFileSync(join(home, '.ssh/config'), `${line}\n`, { mode: 0o600 });
}

describe('an unknown key', () => {
  test('is refused without a terminal', async () => refused(host(ask), 'HostKeyUnknown', await fingerprint('ed25519')));

  test.each([true, false])(
    'is asked about once, together with those of other hosts, and the answer is %s',
    async (answer) => {
      const consent = vi.fn(async () => answer);
      askWith(undefined, consent);
      const [reach, { port }] = [pool({ knownHosts: [] }), await wire()];
      const logins = [reach(ask), reach({ ...ask, port })];
      const outcomes = () =>
        Promise.all(
          logins.map((login) =>
            login.hostKey().then(
              () => true,
              () => false,
            ),
          ),
        );
      expect([await outcomes(), await outcomes()].flat()).toEqual(Array(4).fill(answer));
      expect(consent.mock.calls).toEqual([
        [expect.arrayContaining([expect.stringContaining(await fingerprint('ed25519'))]), 'Trust them?'],
      ]);
      askWith(undefined);
      expect(
        await host(ask)
          .hostKey()
          .then(
            () => true,
            () => false,
          ),
      ).toBe(answer);
    },
  );

  test('is known if the cluster has recorded it, and refused if it has recorded another', async () => {
    const recording = async (name) => pool({ knownHosts: [], recorded: () => fingerprint(name) });
    await refused((await recording('stranger'))(), 'HostKeyChanged', "the cluster's record");
    expect(await (await recording('ecdsa'))(ask).hostKey()).toBe(await fingerprint('ecdsa'));
  });
});

describe('as in ssh', () => {
  test('an entry without the port counts', async () => {
    writeFileSync(knownHosts(), `127.0.0.1 ${publicKey('ecdsa')}`);
    expect(await host({ hostKeys: 'strict' }).hostKey()).toBe(await fingerprint('ecdsa'));
  });

  test.each(['a list', 'a KRL', 'a file that is missing'])('RevokedHostKeys is obeyed: %s', async (form) => {
    const path = join(home, 'revoked');
    if (form === 'a list') writeFileSync(path, publicKey('ed25519'));
    if (form === 'a KRL') await command('ssh-keygen', ['-k', '-f', path, key('ed25519.pub')]);
    configure(`RevokedHostKeys ${path}`);
    await refused(host(), form.endsWith('missing') ? 'HostKeyStore' : 'HostKeyRevoked', path);
    await command('ssh-keygen', ['-k', '-f', path, key('stranger.pub')]);
    expect(await host().list('/')).toContain('etc');
  });

  test('KnownHostsCommand is asked, and must succeed', async () => {
    const answering = (name) => configure(`KnownHostsCommand /bin/echo %H "${publicKey(name).trim()}"`);
    answering('stranger');
    await refused(host(), 'HostKeyChanged', 'KnownHostsCommand');
    configure('KnownHostsCommand /bin/false');
    await refused(host(), 'HostKeyStore', 'KnownHostsCommand');
    answering('ecdsa');
    expect(await host(ask).hostKey()).toBe(await fingerprint('ecdsa'));
  });

  test('an unsigned key does not pass for one that an authority must sign', async () => {
    writeFileSync(knownHosts(), entry('stranger', '@cert-authority '));
    await refused(host(), 'HostKeyUnknown', 'certificate');
  });

  test('a revoked key is refused even if the file pins it', async () => {
    writeFileSync(knownHosts(), entry('ed25519', '@revoked '));
    await refused(host({ hostKey: await fingerprint('ed25519') }), 'HostKeyRevoked');
  });

  test.each([
    ['UTF-16', () => Buffer.from(`\uFEFF${entry('stranger')}`, 'utf16le')],
    ['a damaged key', () => entry('stranger').replace('AAAA', '!!!!')],
  ])('a known_hosts with %s makes no host a new one', async (_, content) => {
    writeFileSync(knownHosts(), content());
    await refused(host(), 'HostKeyStore', knownHosts());
  });
});
