import { afterEach, expect, test, vi } from 'vitest';
import { etcdOf } from '../../activities/runtime/clients.ts';
import { createAuthority } from '../../render/pki/x509.ts';

afterEach(() => vi.useRealTimers());

test("a host's etcd CA is read once for a burst of polls, and again soon after it was mended", async () => {
  const [wrong, right] = await Promise.all([1, 2].map(() => createAuthority('etcd-ca', 'ECDSA-P256', 3600)));
  const site = { ca: 'the cluster CA', settings: { kubeadm: { certificatesDir: '/pki' } } };
  let onDisk = wrong;
  const read = vi.fn(
    async ([cert, key]) =>
      new Map([
        [cert, { content: onDisk.cert }],
        [key, { content: onDisk.key }],
      ]),
  );
  const at = { contact: { address: '192.0.2.11' }, host: { read, etcd: (_address, { ca }) => ca } };
  const trusted = async () => (await etcdOf(at, site))('192.0.2.11');

  vi.useFakeTimers({ toFake: ['Date'] });
  expect([await trusted(), await trusted(), read.mock.calls.length]).toEqual([wrong.cert, wrong.cert, 1]);
  onDisk = right;
  vi.advanceTimersByTime(10_000);
  expect(await trusted()).toBe(right.cert);
});
