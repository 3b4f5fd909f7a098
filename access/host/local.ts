import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { connect, type NetConnectOpts } from 'node:net';
import type { Duplex } from 'node:stream';
import { hostPort } from '../../cluster/net.ts';
import { Failure, messageOf } from '../../cluster/problem.ts';
import { DIAL_TIMEOUT_MS, DialFailure, type Running, type Transport } from '../transport.ts';
import { closedAlready, endNotSeen, runToEnd } from './exec.ts';

/** The machine that this process runs on. `prefix` is a command to run each command under, such as nsenter. */
export function localTransport(address = 'localhost', prefix: string[] = []): Transport {
  const open = new Set<() => void>();
  let closed = false;

  async function start(command: string): Promise<Running> {
    if (closed) throw closedAlready(address);
    const [program, ...args] = [...prefix, '/bin/sh', '-c', command];
    const child = spawn(program, args);
    const { stdin, stdout, stderr } = child;
    // A command may exit without reading its input; its exit code tells the story.
    stdin.on('error', () => undefined);
    const abandoned = new AbortController();
    const abandon = () => {
      for (const stream of [stdin, stdout, stderr]) stream.destroy();
      child.unref();
      abandoned.abort();
    };
    open.add(abandon);
    const exit = new Promise<number>((resolve, reject) => {
      abandoned.signal.addEventListener('abort', () => reject(endNotSeen(address, 'Slipway stopped listening')));
      child.on('error', (error) => reject(endNotSeen(address, error.message)));
      child.on('close', (code, signal) =>
        code === null ? reject(endNotSeen(address, `${signal} ended it`)) : resolve(code),
      );
    });
    void exit.catch(() => undefined).then(() => open.delete(abandon));
    return Promise.resolve({ stdin, stdout, stderr, exit, abandon });
  }

  async function dial(to: NetConnectOpts, target: string, timeoutMs = DIAL_TIMEOUT_MS): Promise<Duplex> {
    if (closed) throw closedAlready(address);
    const socket = connect({ ...to, noDelay: true }).on('error', () => undefined);
    const end = () => void socket.destroy(closedAlready(address));
    open.add(end);
    socket.on('close', () => open.delete(end));
    const signal = AbortSignal.timeout(timeoutMs);
    try {
      await once(socket, 'connect', { signal });
      return socket;
    } catch (error) {
      socket.destroy();
      if (error instanceof Failure) throw error;
      const refused = error instanceof Error && 'code' in error && error.code === 'ECONNREFUSED';
      const cause = signal.aborted ? `no answer within ${timeoutMs / 1000} s` : messageOf(error);
      throw new DialFailure(address, target, refused ? 'closed' : 'unreachable', cause);
    }
  }

  return {
    address,
    exec: (command, options) => runToEnd(address, () => start(command), options),
    start,
    dial: (host, port, timeoutMs) => dial({ host, port }, hostPort(host, port), timeoutMs),
    dialUnix: (path) => dial({ path }, path),
    hostKey: () => Promise.resolve(undefined),
    close() {
      closed = true;
      for (const end of open) end();
      return Promise.resolve();
    },
  };
}
