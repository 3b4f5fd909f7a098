// Keeps other users of the machine from the embedded server, which has no login of its own. It runs in a network
// namespace of its own, and a relay brings it the connections of the home's owner.
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';

export const SYSTEM_PATH = '/usr/bin:/bin:/usr/sbin:/sbin';

/**
 * Runs inside the namespace. It inherits the socket that listens outside as 3, and the outside's /proc/net/tcp as 4,
 * where each connection has its user's id. A closed one has root's, so only established ones count.
 */
export const RELAY = `
const [{ readSync }, { connect, createServer }] = [require('fs'), require('net')];
const [port, owner] = process.argv.slice(1).map(Number);
const chunk = Buffer.alloc(1 << 16);
const hex = (number) => number.toString(16).toUpperCase().padStart(4, '0');
function userOf({ remotePort = 0 }) {
  let table = '';
  for (let read; (read = readSync(4, chunk, 0, chunk.length, table.length)); ) table += chunk.toString('latin1', 0, read);
  return new RegExp(' 0100007F:' + hex(remotePort) + ' 0100007F:' + hex(port) + ' 01 \\\\S+ \\\\S+ \\\\S+ +(\\\\d+) ').exec(table)?.[1];
}
createServer({ noDelay: true }, (outer) => {
  outer.on('error', () => {});
  // A row can be missed while the table changes.
  const user = outer.remoteAddress === '127.0.0.1' ? (userOf(outer) ?? userOf(outer) ?? userOf(outer)) : undefined;
  if (user !== String(owner) && user !== '0') return outer.destroy();
  const inner = connect({ host: '127.0.0.1', port, noDelay: true }).on('error', () => {});
  for (const [from, to] of [[outer, inner], [inner, outer]]) from.on('close', () => to.destroy()).pipe(to);
}).listen({ fd: 3 });
`;

/** The words that start a program in such a namespace. Undefined where the system does not allow one. */
export async function isolation(): Promise<string[] | undefined> {
  if (process.platform !== 'linux') return undefined;
  const words = ['--net', ...(process.getuid?.() === 0 ? [] : ['--map-root-user'])];
  const trial = [...words, 'setpriv', '--pdeathsig', 'KILL', 'ip', 'link', 'set', 'lo', 'up'];
  return promisify(execFile)('unshare', trial, { env: { PATH: SYSTEM_PATH } }).then(
    () => ['unshare', ...words],
    () => undefined,
  );
}
