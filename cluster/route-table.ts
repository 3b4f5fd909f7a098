// The nodes' pod ranges as one text. Every host of a fleet is sent all of them, and objects would cost far more to send.
import { familyOf } from './net.ts';
import type { LiveNode } from './survey.ts';

/** Sorted lines of a range, the address that leads to it, and its node's name. */
export type RouteTable = string;

/** A kubelet reports its own addresses, so none may pass for a further field or line. */
const field = (text = '') => text.replace(/\s/g, '?');

export function routeTableOf(nodes: Pick<LiveNode, 'name' | 'addresses' | 'podCidrs'>[]): RouteTable {
  const lines = nodes.map(({ name, addresses, podCidrs }) =>
    podCidrs
      .map((to) => [to, addresses.find((address) => familyOf(address) === familyOf(to)) ?? addresses[0], name])
      .map((fields) => `${fields.map(field).join(' ')}\n`)
      .join(''),
  );
  // A node's own ranges keep their order, since the first gives its pods' first address.
  return lines.sort().join('');
}

export const hasRange = (table: RouteTable, name: string) => table.includes(` ${name}\n`);

let last = { table: '', rows: [] as { to: string; via: string; name: string }[] };

export function rowsOf(table: RouteTable) {
  if (table === last.table) return last.rows;
  const rows = [...table.matchAll(/(\S*) (\S*) (\S*)\n/g)].map(([, to = '', via = '', name = '']) => ({
    to,
    via,
    name,
  }));
  return (last = { table, rows }).rows;
}
