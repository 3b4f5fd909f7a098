// A team's Temporal endpoint: a real development server behind haproxy, which demands client certificates.
import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { DYNAMIC_SETTINGS, LOOPBACK } from '../../workers/server/dev-server.ts';
import { freePort } from '../integration/sandbox.ts';
import type { Lab } from '../lab/index.ts';
import { command, outcomeOf } from '../lab/process.ts';
import { aptInstall, temporalBin } from '../lab/tools.ts';

const HUB = '10.77.0.1';
const START_PATIENCE_MS = 120_000;

export interface TlsTemporalOptions {
  /** Listen at 10.77.0.1:7233 in this lab's hub, for its hosts and `lab.run`. Default: a free port of loopback. */
  lab?: Pick<Lab, 'spawn'>;
  /** Refuse every request that does not carry this key. */
  apiKey?: string;
  /** Default true. */
  clientCertificates?: boolean;
}

/** Paths of PEM files. */
export interface Identity {
  cert: string;
  key: string;
}

export interface TlsTemporal {
  address: string;
  /** The server itself, without TLS, on the loopback of wherever it runs. */
  plainAddress: string;
  /** The path of the CA certificate that signs the endpoint's certificate and those of its clients. */
  ca: string;
  /** The TEMPORAL_* settings of a client that is let in. */
  env: Record<string, string>;
  /** Another client certificate. The endpoint does not know the CA of a `stranger`. */
  issue(name: string, options?: { stranger?: boolean }): Promise<Identity>;
  /** `env`, with that certificate. */
  envOf(identity: Identity): Record<string, string>;
  stop(): Promise<void>;
}

/** Without `signer`, a CA. */
async function certify(dir: string, name: string, signer?: Identity, ...extensions: string[]): Promise<Identity> {
  const identity = { cert: join(dir, `${name}.crt`), key: join(dir, `${name}.key`) };
  const constraints = `basicConstraints=critical,CA:${signer ? 'FALSE' : 'TRUE'}`;
  await command('openssl', [
    ...['req', '-x509', '-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-noenc', '-days', '2'],
    ...['-subj', `/CN=${name}`, '-keyout', identity.key, '-out', identity.cert],
    ...(signer ? ['-CA', signer.cert, '-CAkey', signer.key] : []),
    ...[constraints, ...extensions].flatMap((extension) => ['-addext', extension]),
  ]);
  return identity;
}

function haproxyConfig(address: string, plainAddress: string, options: TlsTemporalOptions): string {
  const { apiKey, clientCertificates = true } = options;
  // The time limits outlast a worker's long poll.
  return `global
  nbthread 1
  maxconn 1000
listen temporal
  mode http
  timeout connect 5s
  timeout client 10m
  timeout server 10m
  bind ${address} ssl crt server.pem alpn h2 ${clientCertificates ? 'ca-file ca.crt verify required' : ''}
  ${apiKey ? `http-request deny deny_status 401 unless { req.fhdr(authorization) -m str "Bearer ${apiKey}" }` : ''}
  server temporal ${plainAddress} proto h2
`;
}

export async function startTlsTemporal(options: TlsTemporalOptions = {}): Promise<TlsTemporal> {
  const { lab, apiKey, clientCertificates = true } = options;
  const [temporal] = await Promise.all([temporalBin(), aptInstall('haproxy', 'openssl', 'iproute2')]);
  const dir = await mkdtemp(join(tmpdir(), 'slipway-tls-temporal-'));
  const [host, port, plainPort] = lab ? [HUB, 7233, 17233] : [LOOPBACK, await freePort(), await freePort()];
  const [address, plainAddress] = [`${host}:${port}`, `${LOOPBACK}:${plainPort}`];
  const launch = (program: string, args: string[]) =>
    lab ? lab.spawn(program, args, { cwd: dir }) : spawn(program, args, { cwd: dir });
  const children: ChildProcessWithoutNullStreams[] = [];

  async function serve(program: string, args: string[], ready: (output: string) => boolean | Promise<boolean>) {
    const child = launch(program, args);
    children.push(child);
    let output = '';
    for (const stream of [child.stdout, child.stderr]) stream.on('data', (text: Buffer) => (output += String(text)));
    await once(child, 'spawn');
    const deadline = Date.now() + START_PATIENCE_MS;
    while (!(await ready(output))) {
      if (child.exitCode !== null || Date.now() > deadline) throw new Error(`${program} did not start:\n${output}`);
      await sleep(50);
    }
  }

  async function stop(): Promise<void> {
    for (const child of children.splice(0)) if (child.kill('SIGKILL')) await once(child, 'close');
    await rm(dir, { recursive: true, force: true });
  }

  try {
    const ca = await certify(dir, 'ca');
    const server = await certify(dir, 'server', ca, `subjectAltName=IP:${host},DNS:localhost`);
    await writeFile(join(dir, 'server.pem'), [await readFile(server.cert), await readFile(server.key)]);
    await writeFile(join(dir, 'haproxy.cfg'), haproxyConfig(address, plainAddress, options));
    await serve('/usr/sbin/haproxy', ['-db', '-f', 'haproxy.cfg'], async () =>
      (await outcomeOf(launch('ss', ['-Hltn']))).stdout.includes(`${address} `),
    );
    const args = [
      ...['server', 'start-dev', '--headless', '--ip', LOOPBACK, '--port', String(plainPort), '--log-level', 'error'],
      ...Object.entries(DYNAMIC_SETTINGS).map(([key, to]) => `--dynamic-config-value=${key}=${JSON.stringify(to)}`),
    ];
    await serve(temporal, args, (output) => /Server: +\S+:\d+/.test(output));

    const issue: TlsTemporal['issue'] = async (name, { stranger = false } = {}) =>
      certify(dir, `client-${name}`, stranger ? await certify(dir, `ca-${name}`) : ca, 'extendedKeyUsage=clientAuth');
    const common = {
      TEMPORAL_ADDRESS: address,
      TEMPORAL_TLS_SERVER_CA_CERT_PATH: ca.cert,
      // Node warns when the server name is an IP address.
      TEMPORAL_TLS_SERVER_NAME: 'localhost',
      ...(apiKey && { TEMPORAL_API_KEY: apiKey }),
    };
    const envOf = ({ cert, key }: Identity) => ({
      ...common,
      TEMPORAL_TLS_CLIENT_CERT_PATH: cert,
      TEMPORAL_TLS_CLIENT_KEY_PATH: key,
    });
    const env = clientCertificates ? envOf(await issue('operator')) : common;
    return { address, plainAddress, ca: ca.cert, env, issue, envOf, stop };
  } catch (error) {
    await stop();
    throw error;
  }
}
