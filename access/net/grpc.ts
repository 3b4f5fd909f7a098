// As much of a gRPC client as CRI and etcd need: one request, and one reply or a stream of them.
import { type ClientHttp2Session, connect, constants, type IncomingHttpHeaders } from 'node:http2';
import { unescape } from 'node:querystring';
import type { Duplex } from 'node:stream';
import protobuf from 'protobufjs';
import type { z } from 'zod';
import { Failure } from '../../cluster/problem.ts';
import type { Peer, Tunnel } from './tunnel.ts';

export const NOT_FOUND = 5;
export const UNIMPLEMENTED = 12;
const INVALID_ARGUMENT = 3;

/** The default of 64 KiB would hold a snapshot to 1 MB/s at a round trip of 60 ms. */
const WINDOW_BYTES = 4 << 20;

/** The server answered, with a status other than OK. */
export class GrpcFailure extends Failure {
  readonly code: number;
  /** The server's own words. */
  readonly words: string;

  constructor(peer: Peer, method: string, code: number, words: string) {
    super(code === INVALID_ARGUMENT || code === UNIMPLEMENTED ? 'refused' : 'transient', {
      name: peer.name,
      reason: `${peer.title} answered ${method} with: ${words || `gRPC status ${code}`}`,
      remedy: peer.remedy,
    });
    this.code = code;
    this.words = words;
  }
}

export interface Call {
  /** `Service/Method`. Its messages are named `MethodRequest` and `MethodResponse`. */
  method: string;
  request?: Record<string, unknown>;
  /** How long the server may stay silent. */
  timeoutMs: number;
  metadata?: Record<string, string>;
}

/** Replies have every field, with 64-bit numbers in decimal and an absent message as null. */
export interface Grpc {
  call<T>(call: Call, reply: z.ZodType<T>): Promise<T>;
  stream<T>(call: Call, reply: z.ZodType<T>): AsyncGenerator<T, void>;
  close(): void;
}

interface Connection {
  socket: Duplex;
  session: ClientHttp2Session;
  calls: number;
}

/** Each compiles its codecs on first use, so all hosts share them. */
const roots = new Map<string, protobuf.Root>();

/** `messages` is proto3 text. Fields that it leaves out are skipped when read. */
export function grpcOver(peer: Peer, tunnel: Tunnel, api: { origin: string; package: string; messages: string }): Grpc {
  const root = roots.get(api.messages) ?? protobuf.parse(`syntax = "proto3"; ${api.messages}`).root;
  roots.set(api.messages, root);
  let current: Connection | undefined;

  function connection(): Connection {
    if (current && !current.socket.destroyed && !current.session.destroyed && !current.session.closed) return current;
    const socket = tunnel.open();
    const settings = { initialWindowSize: WINDOW_BYTES };
    const session = connect(api.origin, { createConnection: () => socket, settings });
    // Each call hears of a broken session through its own stream.
    session.on('error', () => undefined).once('close', () => socket.destroy());
    session.once('remoteSettings', () => session.destroyed || session.setLocalWindowSize(WINDOW_BYTES));
    return (current = { socket, session, calls: 0 });
  }

  /** Yields the bytes of the reply, and ends well only if the server's status was OK. */
  async function* exchange(link: Connection, call: Call, message: Uint8Array): AsyncGenerator<Buffer, void> {
    const stream = link.session.request({
      ':method': 'POST',
      ':path': `/${api.package}.${call.method}`,
      'content-type': 'application/grpc',
      te: 'trailers',
      ...call.metadata,
    });
    let status: IncomingHttpHeaders = {};
    const note = (headers: IncomingHttpHeaders) => (status = headers);
    stream.on('response', note).on('trailers', note);
    stream.on('error', () => undefined).end(frame(message));
    const chunks: AsyncIterator<Buffer> = stream[Symbol.asyncIterator]();
    try {
      for (;;) {
        const next = await within(call.timeoutMs, chunks.next());
        if (next.done) break;
        yield next.value;
      }
    } catch (error) {
      // A server may reset the stream once it has given its verdict.
      if (Number(status['grpc-status'] ?? 0) === 0) throw error;
    } finally {
      if (!stream.destroyed) stream.close(constants.NGHTTP2_CANCEL);
      stream.destroy();
    }
    const code = status['grpc-status'];
    if (code === undefined) throw new Error('the connection ended before the reply did');
    const words = unescape(String(status['grpc-message'] ?? ''));
    if (code !== '0') throw new GrpcFailure(peer, call.method, Number(code), words);
  }

  async function* stream<T>(call: Call, reply: z.ZodType<T>): AsyncGenerator<T, void> {
    const name = call.method.slice(call.method.indexOf('/') + 1);
    const [input, output] = [root.lookupType(`${name}Request`), root.lookupType(`${name}Response`)];
    let link: Connection | undefined;
    try {
      const request = input.encode(input.fromObject(call.request ?? {})).finish();
      link = connection();
      link.calls++;
      for await (const message of unframe(exchange(link, call, request))) {
        yield reply.parse(output.toObject(output.decode(message), { longs: String, defaults: true }));
      }
    } catch (error) {
      // A connection that gave no answer takes no new call, but those under way may still finish on it.
      if (!(error instanceof GrpcFailure) && link === current) current = undefined;
      throw tunnel.explain(error);
    } finally {
      if (link && --link.calls === 0 && link !== current) link.socket.destroy();
    }
  }

  return {
    stream,
    async call<T>(call: Call, reply: z.ZodType<T>) {
      const replies: T[] = [];
      for await (const one of stream(call, reply)) replies.push(one);
      if (replies[0] === undefined) throw tunnel.explain(new Error('the reply was empty'));
      return replies[0];
    },
    close: () => tunnel.close(),
  };
}

async function within<T>(timeoutMs: number, work: Promise<T>): Promise<T> {
  let timer: NodeJS.Timeout | undefined;
  const late = new Promise<never>((_resolve, reject) => {
    timer = setTimeout(() => reject(new Error(`timed out after ${timeoutMs / 1000} s`)), timeoutMs);
  });
  try {
    return await Promise.race([work, late]);
  } finally {
    clearTimeout(timer);
  }
}

/** A byte that says "not compressed", and the message's length. */
const PREFIX_BYTES = 5;

export function frame(message: Uint8Array): Buffer {
  const prefix = Buffer.alloc(PREFIX_BYTES);
  prefix.writeUInt32BE(message.length, 1);
  return Buffer.concat([prefix, message]);
}

export async function* unframe(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer, void> {
  let pending = Buffer.alloc(0);
  for await (const chunk of chunks) {
    pending = Buffer.concat([pending, chunk]);
    while (pending.length >= PREFIX_BYTES) {
      const end = PREFIX_BYTES + pending.readUInt32BE(1);
      if (pending.length < end) break;
      yield pending.subarray(PREFIX_BYTES, end);
      pending = pending.subarray(end);
    }
  }
  if (pending.length > 0) throw new Error('the reply was cut short');
}
