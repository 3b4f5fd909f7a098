import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { offlineNode } from '../../client/render.ts';
import { withFlags } from '../../config/render-flags.ts';
import { staticPod } from '../../render/static-pods.ts';
import { kubeadm, parse } from './cluster-file/files.ts';

const folder = mkdtempSync(join(tmpdir(), 'slipway-flags-'));
afterAll(() => rmSync(folder, { recursive: true }));

const host = { nodeName: ' ALLCAPS.horse ', apiserverAdvertiseAddress: '192.0.2.11' };
const own = `kubernetesVersion: v1.33.4
networking: {serviceSubnet: 10.2.0.0/16}
apiServer: {certSANs: [file.example], extraArgs: {v: "1", profiling: "false"}}`;
const file = parse(kubeadm('Cluster', own, 'v1beta3'));

async function apiServerOf(base, flags) {
  const source = await withFlags(base, { ...host, ...flags });
  const node = offlineNode(source, host.nodeName, host.apiserverAdvertiseAddress);
  const pod = staticPod('kube-apiserver', source.settings, node);
  return { ...pod.spec.containers[0], labels: pod.metadata.labels, settings: source.settings, node };
}

test('flags alone describe a host', async () => {
  writeFileSync(join(folder, 'kube-apiserver.yaml'), 'metadata: {labels: {patched: here}}');
  const apiserverExtraArgs = ['feature-gates=A=true,B=false,service-account-issuer=b', 'service-account-issuer=a'];
  const flags = { kubernetesVersion: '1.34.3', apiserverBindPort: '7443', patches: folder, apiserverExtraArgs };
  const { command, labels, node } = await apiServerOf(undefined, flags);
  expect(command.filter((word) => /gates|issuer|secure-port/.test(word))).toEqual([
    ...['--feature-gates=A=true,B=false', '--secure-port=7443'],
    ...['--service-account-issuer=b', '--service-account-issuer=a'],
  ]);
  expect([labels.patched, node.name]).toEqual(['here', 'allcaps.horse']);
});

test("a flag replaces the file's value, and the rest of the file holds", async () => {
  const flags = { apiserverExtraArgs: ['v=4'], apiserverCertExtraSans: ['flag.example'], serviceDnsDomain: 'k.test' };
  const { command, image, settings } = await apiServerOf(file, flags);
  expect(command.filter((word) => /^--(v|profiling)=/.test(word))).toEqual(['--profiling=false', '--v=4']);
  expect(image).toMatch(/:v1.33.4$/);
  expect(settings.kubeadm.networking).toEqual({ serviceSubnet: '10.2.0.0/16', dnsDomain: 'k.test' });
  expect(settings.kubeadm.apiServer.certSANs).toEqual(['file.example', 'flag.example']);
});

test.each([
  [undefined, { serviceCidr: '10.2.0.0/16' }, /^--kubernetes-version: .*required/],
  [file, { podNetworkCidr: '10.2.0.0/24' }, /^--pod-network-cidr: .*overlaps/],
  [file, { patches: join(folder, 'none') }, /^patches.directory: The folder cannot be read/],
])('a faulty flag is named (%#)', async (base, flags, message) => {
  await expect(apiServerOf(base, flags)).rejects.toThrow(message);
});
