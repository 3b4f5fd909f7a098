// One `temporal server start-dev` process on the SQLite file in a folder.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { open, readFile, rename } from 'node:fs/promises';
import { createServer, type Server } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import type { Env } from '../../cluster/env.ts';
import { Failure } from '../../cluster/problem.ts';
import { birthOf } from '../home/presence.ts';
import { hasCode, readState, replaceState } from '../home/state-file.ts';
import { isolation, RELAY, SYSTEM_PATH } from './owner-only.ts';

export const DATABASE = 'temporal.db';
/** The endings of SQLite's files. */
export const DATABASE_PARTS = ['-wal', '-shm', '-journal', ''];
export const STATE = 'server.json';
export const USERS = 'users';
export const LOOPBACK = '127.0.0.1';
export const LOG = 'server.log';
const START_PATIENCE_MS = 60_000;
const LINGER_SECONDS = 15;

export const DYNAMIC_SETTINGS = {
  // Without these three, any short timer or retry takes a second.
  'history.transferProcessorMaxPollRPS': 1000,
  'history.timerProcessorMaxPollRPS': 1000,
  'history.timerProcessorMaxTimeShift': '10ms',
  // An operation may follow the last one at once.
  'history.workflowIdReuseMinimalInterval': '0s',
  // With one executor, more partitions only make a task wait for its poller.
  'matching.numTaskqueueReadPartitions': 1,
  'matching.numTaskqueueWritePartitions': 1,
  // An activity goes to its worker with the reply to the task that scheduled it.
  'system.enableActivityEagerExecution': true,
  // It would call Temporal's own servers.
  'frontend.enableServerVersionCheck': false,
};

/**
 * The shell becomes the server only when told that its pid is on record, so no server runs unrecorded.
 * Its subshell ends a server that the state file no longer names (the home was deleted), or whose commands are all dead.
 */
const LAUNCHER = `
umask 077
read -r recorded || exit
folder=$1; shift
if [ -n "$RELAY" ]; then
  ip link set lo up || exit
  setpriv --pdeathsig KILL "$NODE" -e "$RELAY" "$PORT" "$OWNER" </dev/null &
  exec 3<&- 4<&-
fi
(
  idle=0
  while sleep 1; do
    kill -0 $$ || exit
    grep -q "\\"pid\\": $$," "$folder/${STATE}" || break
    idle=$((idle + 1))
    for user in "$folder/${USERS}"/v1.*; do
      pid=\${user##*/v1.}
      kill -0 "\${pid%%.*}" && idle=0
    done
    [ $idle -lt ${LINGER_SECONDS} ] || break
  done
  kill -KILL 0
) >/dev/null 2>&1 &
exec "$@"
`;

const record = z.object({ format: z.literal(1), pid: z.int().min(2), birth: z.string(), port: z.int() });
export type DevServer = z.infer<typeof record>;

export function recordedServer(folder: string): Promise<DevServer | undefined> {
  return readState(join(folder, STATE), record, 'Upgrade Slipway, or delete the file while no slipway command runs.');
}

export async function isAlive(server: DevServer): Promise<boolean> {
  return (await birthOf(server.pid)) === server.birth;
}

async function listener(preferred = 0): Promise<{ server: Server; port: number }> {
  const server = createServer((socket) => socket.destroy()).listen(preferred, LOOPBACK);
  try {
    await once(server, 'listening');
  } catch (error) {
    if (preferred === 0) throw error;
    return listener();
  }
  return { server, ...z.object({ port: z.int() }).parse(server.address()) };
}

/** Node has no public way to pass a listening socket to a program that is not Node's own child. */
const descriptorOf = (server: Server) => z.object({ _handle: z.object({ fd: z.int() }) }).parse(server)._handle.fd;

/** Returns as soon as the process exists. It has a session of its own, out of reach of the terminal's Ctrl-C. */
export async function launch(program: string, folder: string, env: Env, preferredPort?: number): Promise<DevServer> {
  const isolated = await isolation();
  const { server: socket, port } = await listener(preferredPort);
  socket.unref();
  if (!isolated) await once(socket.close(), 'close');
  const relay = isolated && { RELAY, NODE: process.execPath, PORT: String(port), OWNER: String(process.getuid?.()) };
  const [starter, ...words] = [...(isolated ?? []), '/bin/sh', '-c', LAUNCHER, 'slipway-temporal'];
  const args = [
    ...['server', 'start-dev', '--headless', '--ip', LOOPBACK, '--port', String(port), '--log-level', 'error'],
    // The server puts this name in a URI unescaped, so it is relative to the working folder.
    ...['--db-filename', DATABASE, '--sqlite-pragma', 'journal_mode=WAL'],
    ...Object.entries(DYNAMIC_SETTINGS).map(([key, value]) => `--dynamic-config-value=${key}=${JSON.stringify(value)}`),
  ];
  await rename(join(folder, LOG), join(folder, `${LOG}.1`)).catch((error: unknown) => {
    if (!hasCode(error, 'ENOENT')) throw error;
  });
  const log = await open(join(folder, LOG), 'a', 0o600);
  const connections = isolated && (await open('/proc/net/tcp'));
  try {
    const child = spawn(starter, [...words, folder, program, ...args], {
      cwd: folder,
      // Collecting garbage less often saves processor time, and the limit bounds what that costs in memory.
      env: { PATH: `${SYSTEM_PATH}:${env.PATH ?? ''}`, HOME: folder, GOGC: '400', GOMEMLIMIT: '512MiB', ...relay },
      detached: true,
      stdio: ['pipe', log.fd, log.fd, ...(connections ? [descriptorOf(socket), connections.fd] : [])],
    });
    await once(child, 'spawn');
    child.unref();
    // If it is killed before it reads its line, `listens` says so.
    child.stdin?.on('error', () => undefined);
    try {
      const server = record.parse({ format: 1, pid: child.pid, birth: (await birthOf(child.pid ?? 0)) ?? '', port });
      await replaceState(join(folder, STATE), server);
      child.stdin?.write('\n');
      return server;
    } finally {
      child.stdin?.end();
    }
  } finally {
    if (isolated) socket.close();
    await Promise.all([log.close(), connections?.close()]);
  }
}

const readLog = (folder: string) => readFile(join(folder, LOG), 'utf8').catch(() => '');

/** Waits for the server's own word: an open port could be that of another home's server, which took it first. */
export async function listens(folder: string, server: DevServer): Promise<boolean> {
  const banner = new RegExp(`Server: +\\S+:${server.port}\\b`);
  const deadline = performance.now() + START_PATIENCE_MS;
  while (performance.now() < deadline && (await isAlive(server))) {
    if (banner.test(await readLog(folder))) return true;
    await sleep(25);
  }
  return false;
}

export async function failedToStart(folder: string): Promise<Failure> {
  return new Failure('refused', {
    name: 'TemporalServer',
    reason: `The embedded Temporal server did not start. Its log is ${join(folder, LOG)}.`,
    remedy: `If its database is damaged, delete ${folder} and run \`slipway apply --take-over\`: the hosts hold the cluster's state.`,
    evidence: (await readLog(folder)).split('\n').filter(Boolean).slice(-10),
  });
}

/** SQLite has already committed all that the server acknowledged, so there is nothing to gain from a graceful stop. */
export async function kill(server: DevServer): Promise<void> {
  const deadline = performance.now() + START_PATIENCE_MS;
  while (await isAlive(server)) {
    if (performance.now() > deadline) throw new Error(`Temporal server ${server.pid} does not end when killed.`);
    try {
      process.kill(-server.pid, 'SIGKILL');
    } catch (error) {
      if (!hasCode(error, 'ESRCH')) throw error;
    }
    await sleep(10);
  }
}
