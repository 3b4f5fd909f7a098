import { expect, test } from 'vitest';
import { settingsToRestore } from '../../cluster/gates/restore.ts';
import { withMemberListed } from '../../planner/remove.ts';
import { nodeWith, settingsWith } from '../fixtures/render.ts';

const kubeletArtifact = { source: '/bin/{version}/kubelet', checksums: {} };

test("a restore takes from the file where things are now, and the backup's settings otherwise", () => {
  const then = { kubeletArtifact, kubelet: { maxPods: 50 }, proxy: { variables: {} }, artifacts: { bundle: '/old' } };
  const now = {
    virtualIp: { address: '192.0.2.100' },
    artifacts: { bundle: '/new' },
    registries: [{ name: 'registry.example', mirrors: [] }],
    preparation: { swap: 'keep' },
  };
  const applied = settingsWith('1.33.4', { controlPlaneEndpoint: 'old.example:6443' }, then);
  const file = settingsWith('1.34.3', { controlPlaneEndpoint: '192.0.2.100:8443' }, { kubeletArtifact, ...now });
  expect(settingsToRestore({ applied, started: '1.33.4' }, file)).toEqual({
    ...file,
    version: '1.33.4',
    kubelet: { maxPods: 50 },
  });
});

test("a member that the file no longer lists borrows another host's login, and neither its addresses nor its host key", () => {
  const listed = nodeWith({ secondAddress: '2001:db8::11', ssh: { keyFile: '/key', hostKey: 'SHA256:other' } });
  const member = { address: '192.0.2.12', name: 'cp-2', role: 'control-plane', ssh: { host: '192.0.2.12' } };
  const [, added] = withMemberListed({ hosts: [listed] }, member).hosts;
  expect([added.address, added.secondAddress, added.ssh]).toEqual([
    '192.0.2.12',
    undefined,
    { keyFile: '/key', host: '192.0.2.12' },
  ]);
});
