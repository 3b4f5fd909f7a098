// An OIDC issuer of the test's own, on the lab's network.
import { generateKeyPairSync, sign } from 'node:crypto';
import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { command } from '../lab/process.ts';
import type { Trial } from './trial.ts';

const PORT = 8443;
const SERVER = `
const { address, port, tls, pages } = JSON.parse(process.env.ISSUER);
require('node:https')
  .createServer(tls, ({ url }, reply) => reply.setHeader('Content-Type', 'application/json').end(JSON.stringify(pages[url])))
  .listen(port, address, () => console.log('listening'));
process.stdin.on('end', process.exit).resume();`;

export async function startIssuer({ lab }: Trial) {
  const [address] = lab.endpoint.split(':');
  const url = `https://${address}:${PORT}`;
  const [certFile, keyFile] = [join(lab.dir, 'issuer.crt'), join(lab.dir, 'issuer.key')];
  const subject = ['-subj', '/CN=issuer', '-addext', `subjectAltName=IP:${address}`];
  await command('openssl', [
    'req',
    '-x509',
    '-days',
    '2',
    '-newkey',
    'rsa:2048',
    '-nodes',
    ...subject,
    '-keyout',
    keyFile,
    '-out',
    certFile,
  ]);
  const tls = { cert: await readFile(certFile, 'utf8'), key: await readFile(keyFile, 'utf8') };
  const { publicKey, privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
  const pages = {
    '/.well-known/openid-configuration': {
      issuer: url,
      jwks_uri: `${url}/keys`,
      id_token_signing_alg_values_supported: ['RS256'],
    },
    '/keys': { keys: [{ ...publicKey.export({ format: 'jwk' }), kid: 'one', alg: 'RS256', use: 'sig' }] },
  };
  const env = { ...process.env, ISSUER: JSON.stringify({ address, port: PORT, tls, pages }) };
  const server = lab.spawn(process.execPath, ['-e', SERVER], { env });
  await once(server.stdout, 'data');

  function token(claims: object): string {
    const parts = [
      { alg: 'RS256', kid: 'one' },
      { iss: url, exp: Math.floor(Date.now() / 1000) + 3600, ...claims },
    ];
    const signed = parts.map((part) => Buffer.from(JSON.stringify(part)).toString('base64url')).join('.');
    return `${signed}.${sign('sha256', Buffer.from(signed), privateKey).toString('base64url')}`;
  }
  return { url, ca: tls.cert, token, stop: () => void server.stdin.end() };
}
