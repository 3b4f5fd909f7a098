// Lets another program on this machine use a Dial.
import { once } from 'node:events';
import { createServer, type Socket } from 'node:net';
import type { Dial } from '../transport.ts';

/** Closing it, or the end of this process, cuts every connection. */
export async function forward(dial: Dial): Promise<{ port: number; close(): void }> {
  const sockets = new Set<Socket>();
  const server = createServer({ noDelay: true }, (near) => {
    sockets.add(near);
    near.on('error', () => undefined).once('close', () => sockets.delete(near));
    dial().then(
      (far) => {
        // An SSH channel stays open for as long as it has unread data.
        const release = () => far.destroy().resume();
        far.on('error', () => near.destroy()).once('close', () => near.end());
        if (near.destroyed) release();
        else near.once('close', release).pipe(far).pipe(near);
      },
      () => near.destroy(),
    );
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const address = server.address();
  if (address === null || typeof address === 'string') throw new Error('The loopback listener has no port.');
  return {
    port: address.port,
    close() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}
