import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { loadCluster, loadFile } from '../../../config/load.ts';
import { CP, file, kubeadm, worker } from './files.ts';

function saved(content: string | Buffer, others = {}) {
  const folder = mkdtempSync(join(tmpdir(), 'slipway-file-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  for (const [name, data] of Object.entries({ 'cluster.yaml': content, ...others })) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), data);
  }
  return join(folder, 'cluster.yaml');
}

const patched = file({
  hosts: [CP, worker()],
  more: kubeadm('Init', 'patches: {directory: p}') + kubeadm('Join', 'patches: {directory: ./p}'),
});

it("reads patches from beside the file, by kubeadm's naming and in the order of their names", async () => {
  const { cluster, warnings } = await loadCluster(
    saved(patched, {
      'p/kubeletconfiguration+merge.yaml': 'maxPods: 50',
      'p/etcd1+json.json': '[{"op": "remove", "path": "/a"}]',
      'p/etcd0.yaml': 'a: 1\n---\n---\nb: 2\n',
      'p/etcd.yml': 'c: 3',
    }),
  );
  const kubelet = { target: 'kubeletconfiguration', type: 'merge', patch: { maxPods: 50 } };
  expect(cluster.hosts[0].patches).toEqual([
    { target: 'etcd', type: 'strategic', patch: { a: 1 } },
    { target: 'etcd', type: 'strategic', patch: { b: 2 } },
    { target: 'etcd', type: 'json', patch: [{ op: 'remove', path: '/a' }] },
    kubelet,
  ]);
  expect(cluster.hosts[1].patches).toEqual([kubelet]);
  expect(warnings).toMatchObject([{ file: expect.stringMatching(/etcd\.yml$/) }]);
});

it('reads a file with a byte-order mark', async () => {
  expect((await loadCluster(saved(`\ufeff${file()}`))).cluster.name).toBe('test');
});

it('takes a plain kubeadm file only in loadFile', async () => {
  const path = saved(kubeadm('Cluster', 'kubernetesVersion: v1.32.3'));
  expect((await loadFile(path)).settings.version).toBe('1.32.3');
  await expect(loadCluster(path)).rejects.toThrow('no Cluster document');
});

it.each([
  ['a missing file', () => `${saved('')}.absent`, /cannot be read: ENOENT/],
  ['a folder', () => dirname(saved('')), /cannot be read: EISDIR/],
  ['a large file', () => saved('#'.repeat(2 ** 20 + 1)), /limit of 1 MiB/],
  ['UTF-16', () => saved(Buffer.from(`\ufeff${file()}`, 'utf16le')), /Save it as UTF-8/],
  ['missing patches', () => saved(patched), /patches.directory: The folder cannot be read/],
  ['an unknown type of patch', () => saved(patched, { 'p/etcd+smart.yaml': 'a: 1' }), /strategic, merge, json/],
  ['a faulty patch', () => saved(patched, { 'p/etcd.yaml': 'a: 1\na: 2' }), /etcd\.yaml:2:1: a: .*twice/],
  ['a patch that resets etcd', () => saved(patched, { 'p/etcd.yaml': 'a: [--force-new-cluster]' }), /cannot be set/],
])('refuses %s', async (_name, path, expected) => {
  await expect(loadCluster(path())).rejects.toMatchObject({
    name: 'InvalidFile',
    message: expect.stringMatching(expected),
  });
});
