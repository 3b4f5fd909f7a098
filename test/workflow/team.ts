// A team: people and workers, each on a machine with its own home and paths, around one Temporal endpoint.
import { once } from 'node:events';
import { mkdir, mkdtemp, rm, writeFile } from 'node:fs/promises';
import { connect, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, vi } from 'vitest';
import { importKeyring, openKeyring } from '../../workers/codec/keyring.ts';
import { workflowBundle } from '../../workers/operator/bundle.ts';
import { workersQueue } from '../../workers/operator/queues.ts';
import { runWorker } from '../../workers/operator/worker.ts';
import { useServer } from '../../workers/server/choose.ts';
import { TemporalConnection } from '../../workers/server/connection.ts';
import { kubeletProgram } from '../fakes/machine.ts';
import { startTlsTemporal } from '../harness/tls-temporal.ts';
import { type File, NEW, newWorld, OLD, Operator } from './operator.ts';

export const eventually = (check) => vi.waitFor(check, { timeout: 120_000, interval: 50 });
export const ALL = { limit: [], phases: [], skipPhases: [], ignorePreflightErrors: [] };

export const temporal = await startTlsTemporal({ apiKey: 'open-sesame' });
const root = await mkdtemp(join(tmpdir(), 'slipway-team-'));
const cleanups = [() => temporal.stop(), () => rm(root, { recursive: true, force: true })];

export async function cleanUp() {
  while (cleanups.length > 0) await cleanups.pop()();
}

export function expectRunning(world, hosts: string[], version: string) {
  world.settle();
  expect(hosts.map((host) => world.kubeletOf(host)?.kubelet.version)).toEqual(hosts.map(() => version));
  expect(world.violations).toEqual([]);
}

/** A cable to the endpoint. Once it is cut, nothing more is heard of the process behind it. */
async function cable() {
  const sockets = new Set();
  const server = createServer((near) => {
    const far = connect(Number(temporal.address.split(':')[1]), '127.0.0.1');
    for (const socket of [near, far]) sockets.add(socket.on('error', () => undefined).setNoDelay());
    near.pipe(far).pipe(near);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address();
  const cut = () => [server.close(), ...[...sockets].map((socket) => socket.destroy())];
  cleanups.push(cut);
  return { address: `127.0.0.1:${port}`, cut, mend: () => server.listen(port, '127.0.0.1') };
}

/** Teams with the same `company` share their sealing keys. */
export async function newTeam(name: string, company = name) {
  const world = newWorld();
  const keyring = await openKeyring(join(root, company));

  async function machine(who: string, env = {}) {
    const folder = join(root, name, who);
    const [home, keyFile] = [join(folder, 'home'), join(folder, 'id')];
    await mkdir(folder, { recursive: true });
    await writeFile(keyFile, '');
    for (const version of [OLD, NEW]) await writeFile(join(folder, `kubelet-${version}`), kubeletProgram(version));
    await importKeyring(home, keyring);
    const operator = new Operator(world, folder, { ...temporal.env, SLIPWAY_HOME: home, ...env });
    cleanups.push(() => operator.leave());
    const own = (file: File) => ({ ...file, cluster: { name, ssh: { user: who, keyFile }, ...file.cluster } });
    const open = (file: File) => operator.open(own(file));
    const detach = async (file: File) => (await (await open(file)).proposeApply(ALL, { detach: true })).start();
    const wait = async (file: File) => (await open(file)).follow(() => undefined, { onlyWatch: true });
    return { folder, home, keyFile, operator, own, open, detach, wait };
  }

  async function worker(who: string, file: File, graceMs = 60_000) {
    const { address, cut, mend } = await cable();
    const { operator, own, ...place } = await machine(who, { TEMPORAL_ADDRESS: address });
    const { line, env } = operator;
    const path = await operator.write(own(file));
    const [log, logins, told] = [[], new Set(), new AbortController()];
    const ended = runWorker({
      ...{ env, files: [path], listen: { host: '127.0.0.1', port: 0 }, graceMs, signal: told.signal, pollMs: 1 },
      log: (level, message, fields) => log.push({ level, message, ...fields }),
      hosts: (contact) => (logins.add(`${contact.ssh.user} ${contact.ssh.keyFile}`), line.host(contact)),
    });
    const stop = () => (told.abort(), ended);
    cleanups.push(stop);
    const logs = (entry) => eventually(() => expect(log).toContainEqual(expect.objectContaining(entry)));
    await Promise.race([ended, logs({ message: 'healthy' })]);
    async function get(page: string) {
      const answer = await fetch(`${log[0].url}${page}`);
      return { status: answer.status, text: await answer.text() };
    }
    /** Holds up this worker's nth change from now. */
    function holdAt(nth: number) {
      let release;
      const released = new Promise((resolve) => (release = resolve));
      cleanups.push(release);
      const reached = new Promise((resolve) => (line.before = () => --nth === 0 && (resolve(undefined), released)));
      return { reached, release };
    }
    const kill = () => [(line.cut = true), cut()];
    return { ...place, operator, own, path, line, log, logs, logins, get, holdAt, stop, kill, cut, mend };
  }

  /** A program that talks to Temporal by itself, with the team's keys. */
  async function program() {
    const connection = new TemporalConnection(await useServer(temporal.env), keyring, 'program');
    cleanups.push(() => connection.close());
    return { connection, taskQueue: workersQueue(name, keyring[0].id, await workflowBundle()) };
  }

  return { world, keyring, machine, worker, program };
}
