// The table of what components accept, and the rules beside it, against the programs themselves.
import { generateKeyPairSync } from 'node:crypto';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { minorOf } from '../../cluster/versions.ts';
import { kubeletDocument } from '../../config/component-documents.ts';
import { acceptedBy } from '../../config/components/accepted.ts';
import { KUBELET_FIELDS_SINCE } from '../../config/components/configuration.ts';
import { inputOf } from '../../config/conform.ts';
import { API_SERVER_FLAGS, KUBELET_SETTINGS } from '../fixtures/rejected.ts';
import { ask, helpOf, probeType, PROGRAMS } from '../lab/component-help.ts';
import { command } from '../lab/process.ts';
import { kubernetesBin, kubernetesVersions } from '../lab/tools.ts';

const folder = mkdtempSync(join(tmpdir(), 'slipway-components-'));
afterAll(() => rmSync(folder, { recursive: true }));

test.each(kubernetesVersions)('the table has all that the help of %s lists', async (version) => {
  const minor = minorOf(version);
  for (const program of PROGRAMS) {
    const { flags, gates, plugins } = await helpOf(program, version);
    expect(flags.size).toBeGreaterThan(40);
    expect(Object.fromEntries(acceptedBy(program, minor))).toMatchObject(Object.fromEntries(flags));
    expect(gates.filter((gate) => acceptedBy('gates', minor).get(gate) !== 'either')).toEqual([]);
    if (program === 'kube-apiserver') expect([...acceptedBy('plugins', minor).keys()].sort()).toEqual(plugins.sort());
  }
});

test.each(kubernetesVersions)('the kubelet of %s has just the fields that it is said to', async (version) => {
  const program = join(await kubernetesBin(version), 'kubelet');
  const tags = new Set(
    (await command('env', ['LC_ALL=C', 'grep', '-aoE', 'json:"[A-Za-z0-9]+', program])).split(/\njson:"|^json:"|\n/),
  );
  // The CRI has a field of that name too.
  const fields = Object.keys(inputOf(kubeletDocument)._zod.def.shape).filter((field) => field !== 'userNamespaces');
  expect(fields.filter((field) => !tags.has(field)).sort()).toEqual(
    fields.filter((field) => KUBELET_FIELDS_SINCE[field] > minorOf(version)).sort(),
  );
});

test.each(['quota-backend-bytes', 'grpc-keepalive-timeout', 'enable-pprof'])(
  "etcd's --%s has the table's type",
  async (flag) => {
    expect(acceptedBy('etcd', 5).get(flag)).toBe(await probeType('etcd', '', flag));
  },
);

test.each(KUBELET_SETTINGS)('the kubelet rejects %j', async (config, _, words) => {
  const path = join(folder, 'kubelet.json');
  // Whatever becomes of the rest, it never gets past this port.
  const stop = { healthzPort: -1 };
  writeFileSync(
    path,
    JSON.stringify({ apiVersion: 'kubelet.config.k8s.io/v1beta1', kind: 'KubeletConfiguration', ...config, ...stop }),
  );
  expect((await ask('kubelet', '1.34.3', `--config=${path}`)).text).toMatch(words);
});

const key = join(folder, 'sa.key');
writeFileSync(
  key,
  generateKeyPairSync('ec', { namedCurve: 'P-256' }).privateKey.export({ type: 'sec1', format: 'pem' }),
);

test.each(API_SERVER_FLAGS)('the API server rejects %j', async (flags, _, words) => {
  // Without --etcd-servers it never gets past its validation.
  const needed = { 'advertise-address': '192.0.2.1', 'cert-dir': folder, 'service-account-signing-key-file': key };
  const args = Object.entries({ ...needed, ...flags }).map(([name, value]) => `--${name}=${value}`);
  expect((await ask('kube-apiserver', '1.34.3', ...args)).text).toMatch(words);
});
