import { Duplex } from 'node:stream';
import type { Dial } from '../../access/transport.ts';

/** A dial whose open connections a test can break. Later connections are sound. */
export function unreliable(inner: Dial) {
  const links = new Set<{ near: Duplex; hung: boolean }>();
  let dialled = 0;
  const dial: Dial = async () => {
    dialled++;
    const far = await inner();
    const near = new Duplex({
      read: () => far.resume(),
      write: (chunk, _encoding, done) => link.hung || far.write(chunk, done),
      destroy(error, done) {
        links.delete(link);
        far.destroy();
        done(error);
      },
    });
    const link = { near, hung: false };
    links.add(link);
    far.on('data', (chunk) => link.hung || near.push(chunk) || far.pause());
    far.on('end', () => near.push(null)).on('error', (error) => near.destroy(error));
    return near;
  };
  return {
    dial,
    dialled: () => dialled,
    open: () => links.size,
    drop: (error?: Error) => links.forEach(({ near }) => near.destroy(error)),
    /** As when the server closes them in good order. */
    end: () => links.forEach(({ near }) => near.push(null)),
    /** As when a cable is pulled: nothing arrives, no write completes, and nothing says so. */
    hang: () => links.forEach((link) => (link.hung = true)),
  };
}
