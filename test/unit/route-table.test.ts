import fc from 'fast-check';
import { expect, test } from 'vitest';
import { hasRange, routeTableOf, rowsOf } from '../../cluster/route-table.ts';

test("each range goes by its node's address of that family, in the node's own order", () => {
  const table = routeTableOf([
    { name: 'b', addresses: ['192.0.2.2', '2001:db8::2'], podCidrs: ['fd00:2::/64', '10.0.2.0/24'] },
    { name: 'a', addresses: [], podCidrs: ['10.0.1.0/24'] },
    { name: 'new', addresses: ['192.0.2.3'], podCidrs: [] },
  ]);
  expect(rowsOf(table)).toEqual([
    { to: '10.0.1.0/24', via: '', name: 'a' },
    { to: 'fd00:2::/64', via: '2001:db8::2', name: 'b' },
    { to: '10.0.2.0/24', via: '192.0.2.2', name: 'b' },
  ]);
  expect(['a', 'b', 'new'].map((name) => hasRange(table, name))).toEqual([true, true, false]);
});

test('no address that a kubelet reports adds a route', () => {
  const address = fc.string({ unit: fc.constantFrom(' ', '\n', '\r', '\t', '0.0.0.0/0', '192.0.2.9', 'b') });
  const staysOneRow = (via) => {
    const rows = rowsOf(routeTableOf([{ name: 'a', addresses: [via], podCidrs: ['10.0.1.0/24'] }]));
    expect(rows).toMatchObject([{ to: '10.0.1.0/24', name: 'a' }]);
  };
  fc.assert(fc.property(address, staysOneRow), { seed: 1 });
});
