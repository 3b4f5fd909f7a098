import { expect } from 'vitest';
import { changeAddons, installAddons, removeAddons } from '../harness/addons.ts';
import { chain } from '../harness/chain.ts';
import { eventually } from '../harness/eventually.ts';

const test = chain('addons', { version: '1.34.3', controlPlane: 1, workers: 0 });
const file = { kubelet: { serverTLSBootstrap: true }, configuration: { encryptionAlgorithm: 'ECDSA-P256' } };

test('a cluster whose kubelet asks for its serving certificate is created with a chart and manifests', async (trial) => {
  await installAddons(trial, file);
  const { items } = await trial.get('csr', '--field-selector=spec.signerName=kubernetes.io/kubelet-serving');
  expect(items.map(({ status }) => status.conditions?.[0].reason)).toContain('SlipwayApprove');
});

test('they are changed', (trial) => changeAddons(trial, file));

test('they are removed, with their CRD and Namespace', (trial) => removeAddons(trial, file));

test("a kubelet's later request is in the plan, and apply approves it", async (trial) => {
  const kubelet = () => trial.kubectl('get', '--raw', '/api/v1/nodes/n1/proxy/healthz');
  await trial.host(1).sh('rm /var/lib/kubelet/pki/kubelet-server-*; systemctl restart kubelet');
  await eventually(async () => expect(await trial.kubectl('get', 'csr')).toContain('Pending'), { seconds: 60 });
  expect(await trial.operator.run('apply', '--yes')).toContain('the serving certificate of n1: awaits approval');
  await eventually(kubelet, { seconds: 30 });
  await trial.operator.run('plan', '--exit-code');
});
