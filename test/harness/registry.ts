// The files of a real registry (Debian's docker-registry) with TLS and a password.
import { randomBytes } from 'node:crypto';
import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { command } from '../lab/process.ts';
import { aptInstall } from '../lab/tools.ts';

export const REGISTRY_USER = 'puller';

/** Start it with `docker-registry serve CONFIG`. It listens on `address`, and its certificate is for that and `name`. */
export async function registryFiles(dir: string, name: string, port: number, address = '127.0.0.1') {
  await aptInstall('docker-registry', 'apache2-utils', 'openssl');
  await mkdir(dir, { recursive: true });
  const password = `${randomBytes(9).toString('hex')}"$\\ #`;
  const [caFile, key, logins, config] = [
    join(dir, 'ca.pem'),
    join(dir, 'key.pem'),
    join(dir, 'logins'),
    join(dir, 'config'),
  ];
  const subject = ['-subj', `/CN=${name}`, '-addext', `subjectAltName=DNS:${name},IP:${address}`];
  const algorithm = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes'];
  await command('openssl', ['req', '-x509', '-days', '2', ...algorithm, ...subject, '-keyout', key, '-out', caFile]);
  await command('htpasswd', ['-ciB', '-C', '4', logins, REGISTRY_USER], { input: password });
  const settings = {
    version: '0.1',
    log: { level: 'error' },
    storage: { filesystem: { rootdirectory: join(dir, 'storage') } },
    http: { addr: `${address}:${port}`, secret: 'lab', tls: { certificate: caFile, key } },
    auth: { htpasswd: { realm: 'lab', path: logins } },
  };
  await writeFile(config, JSON.stringify(settings));
  return { config, settings, caFile, password };
}
