// The monitor's clients. They run in the lab's hub, take one line of Targets on standard input, print a line for each
// Sample, and end when their input does.
import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';

interface Credentials {
  ca: string;
  cert: string;
  key: string;
}

export interface Targets {
  configMaps: { url: string; prefix: string; credentials: Credentials };
  service: string[];
  etcd: { addresses: string[]; credentials: Credentials };
}

export type Sample =
  | { client: 'write' | 'call'; at: number; subject: string; error?: string }
  | { client: 'etcd'; at: number; up: string[] };

const EVERY_MS = 200;
const CLIENT_PATIENCE_MS = 1000;
/** A member that is merely slow on a busy machine is not down. One that has stopped refuses at once. */
const MEMBER_PATIENCE_MS = 3000;

const report = (sample: Sample) => console.log(JSON.stringify(sample));

/** Resolves to what went wrong, if anything. A failure closes its connection, so the next request makes a new one. */
function send(
  url: string,
  options: https.RequestOptions,
  patience: number,
  body?: string,
): Promise<string | undefined> {
  return new Promise((resolve) => {
    const signal = AbortSignal.timeout(patience);
    const request = (url.startsWith('https:') ? https : http).request(url, { ...options, signal }, (response) => {
      const { statusCode = 0 } = response;
      response.on('error', (error) => resolve(error.message));
      if (statusCode >= 200 && statusCode < 300) return void response.on('end', () => resolve(undefined)).resume();
      resolve(`status ${statusCode}`);
      request.destroy();
    });
    request.on('error', (error) => resolve(signal.aborted ? 'timed out' : error.message)).end(body);
  });
}

const keptAlive = (credentials: Credentials) => new https.Agent({ ...credentials, keepAlive: true, maxFreeSockets: 1 });

async function repeat(work: (turn: number) => Promise<void>): Promise<never> {
  for (let turn = 0; ; turn++) await Promise.all([work(turn), sleep(EVERY_MS)]);
}

const input = createInterface({ input: process.stdin }).on('close', () =>
  process.stdout.write('', () => process.exit()),
);
const { configMaps, service, etcd }: Targets = JSON.parse((await once(input, 'line'))[0]);

const post = {
  method: 'POST',
  headers: { 'content-type': 'application/json' },
  agent: keptAlive(configMaps.credentials),
};
void repeat(async (turn) => {
  const name = `${configMaps.prefix}-${turn}`;
  const body = JSON.stringify({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name }, data: { name } });
  const error = await send(configMaps.url, post, CLIENT_PATIENCE_MS, body);
  report({ client: 'write', at: Date.now(), subject: name, error });
});

void repeat(async (turn) => {
  const url = service[turn % service.length] ?? '';
  const error = await send(url, { agent: false }, CLIENT_PATIENCE_MS);
  report({ client: 'call', at: Date.now(), subject: url, error });
});

// A round asks all members at the same instant, and does not wait for the one before. etcd answers /version only once
// it serves clients, which is later than its port opens.
// Only whether it serves is asked, and a rotation changes its CA meanwhile.
const member = { agent: keptAlive(etcd.credentials), rejectUnauthorized: false };
setInterval(async () => {
  const at = Date.now();
  const asked = etcd.addresses.map((address) => send(`https://${address}:2379/version`, member, MEMBER_PATIENCE_MS));
  const errors = await Promise.all(asked);
  report({ client: 'etcd', at, up: etcd.addresses.filter((_, index) => errors[index] === undefined) });
}, EVERY_MS);
