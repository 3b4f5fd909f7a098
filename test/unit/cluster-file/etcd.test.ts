// An external etcd, and the encryption of what is stored in it.
import { expect, it } from 'vitest';
import { etcdTarget } from '../../../access/etcd/client.ts';
import { etcdPrefixOf, externalEtcdPaths } from '../../../cluster/etcd.ts';
import { changedFixedSettings } from '../../../cluster/gates/lifecycle.ts';
import { authorityPaths } from '../../../render/pki/certificates.ts';
import { encryptionFile, newEncryptionKey, readEncryptionFile } from '../../../render/pki/encryption.ts';
import { configObjects } from '../../../render/upload-config.ts';
import { clusterOf, errorsOf, file } from './files.ts';

const ENDPOINT = 'endpoints: ["https://192.0.2.5:2379"]';
const external = (fields = `${ENDPOINT}, caFile: /e/ca`) => ({ config: `etcd: {external: {${fields}}}` });
const settingsOf = (parts = {}) => clusterOf(parts).settings;
const encrypted = { cluster: 'encryptSecrets: true' };
const ownKeys = { config: 'apiServer: {extraArgs: [{name: encryption-provider-config, value: /e/keys}]}' };

it('reads endpoints as people type them', () => {
  const typed =
    'endpoints: [" HTTPS://etcd.example:2379/ ", "https://[2001:db8::5]:12379"], caFile: /e/ca, certFile: ""';
  const { endpoints } = settingsOf(external(typed)).kubeadm.etcd.external;
  expect(endpoints.map(etcdTarget)).toEqual([
    { host: 'etcd.example', port: 2379, tls: true },
    { host: '2001:db8::5', port: 12379, tls: true },
  ]);
});

it.each([
  ['caFile: /e/ca', /endpoints: .*needs an endpoint/],
  ['endpoints: ["192.0.2.5:2379"]', /not the URL of an etcd member/],
  ['endpoints: ["https://192.0.2.5"]', /not the URL of an etcd member/],
  ['endpoints: ["https://a:2379,https://b:2379"]', /one a list item/],
  ['endpoints: ["https://a:2379", "https://a:2379"], caFile: /e/ca', /listed twice/],
  ['endpoints: ["http://a:2379"], caFile: /e/ca', /has no TLS/],
  [ENDPOINT, /caFile: .*needs etcd's CA/],
  [`${ENDPOINT}, caFile: /e/ca, certFile: /e/cert`, /keyFile: .*needs its key/],
  [`${ENDPOINT}, caFile: ca.crt`, /not an absolute path/],
  [`${ENDPOINT}, caFile: /etc/kubernetes/pki/etcd/../ca.crt`, /Slipway writes or deletes/],
  [`${ENDPOINT}, caFile: /e/ca}, local: {dataDir: /var/lib/etcd`, /either local or external/],
])('refuses the external etcd {%s}', (fields, message) => {
  expect(errorsOf(file(external(fields)))).toEqual([expect.stringMatching(message)]);
});

it("shares no file that is an external etcd's, and spares those in a wipe", () => {
  const settings = settingsOf(external());
  expect(authorityPaths({ settings }).filter((path) => path.includes('etcd'))).toEqual([]);
  expect(externalEtcdPaths(settings)).toEqual(['/e/ca', '/etc/kubernetes/pki/etcd']);
  expect(externalEtcdPaths(settingsOf())).toEqual([]);
});

it.each(['/two', 'two', '/two/'])('finds the keys of etcd-prefix %s under /two/', (value) => {
  const config = `apiServer: {extraArgs: [{name: etcd-prefix, value: ${value}}]}`;
  expect(etcdPrefixOf(settingsOf({ config }))).toBe('/two/');
});

it.each([
  ['from a local etcd to an external one', {}, external(), ['FixedSetting']],
  ['from an external etcd to a local one', external(), {}, ['FixedSetting']],
  ['to other endpoints', external(), external('endpoints: ["https://b:2379"], caFile: /e/ca'), []],
  ['to encryption', {}, encrypted, []],
  ['back from encryption', encrypted, { cluster: 'encryptSecrets: false' }, ['Encryption']],
  ["from the operator's keys to Slipway's", ownKeys, encrypted, ['Encryption']],
  ["from Slipway's keys to the operator's", encrypted, ownKeys, ['Encryption']],
])('judges a change %s', (_, applied, wanted, names) => {
  expect(changedFixedSettings(settingsOf(applied), settingsOf(wanted)).map(({ name }) => name)).toEqual(names);
});

it("refuses the operator's own encryption configuration beside encryptSecrets", () => {
  expect(errorsOf(file({ ...encrypted, ...ownKeys }))).toEqual([expect.stringMatching(/beside encryptSecrets/)]);
});

it('reads back the key that it wrote, and nothing that has been edited', () => {
  for (const writes of [true, false]) {
    const encryption = { key: newEncryptionKey(), writes };
    const { content } = encryptionFile(settingsOf(encrypted), encryption);
    expect(readEncryptionFile(content)).toEqual(encryption);
    expect(readEncryptionFile(content.replace('secretbox', 'aescbc'))).toBeUndefined();
    expect(readEncryptionFile(content.slice(0, content.indexOf('secret: ') + 20))).toBeUndefined();
  }
});

it('tells kubeadm of the key, so that its upgrade keeps the flag', () => {
  const stored = configObjects(settingsOf(encrypted)).find(({ metadata }) => metadata.name === 'kubeadm-config');
  expect(stored.data.ClusterConfiguration).toMatch(/encryption-provider-config\s+value: \S+pki\/encryption.yaml/);
});
