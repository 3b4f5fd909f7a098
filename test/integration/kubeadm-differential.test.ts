// Slipway against the real kubeadm. Each allowance made here is a row of docs/kubeadm.md.
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { offlineNode, renderHost } from '../../client/render.ts';
import { endpointOf } from '../../cluster/net.ts';
import { componentsOf } from '../../cluster/spec.ts';
import { loadFile } from '../../config/load.ts';
import { corednsObjects } from '../../render/coredns.ts';
import { kubeProxyObjects } from '../../render/kube-proxy.ts';
import { bootstrapObjects } from '../../render/rbac.ts';
import { configObjects } from '../../render/upload-config.ts';
import { kubernetesBin, kubernetesVersions, need } from '../lab/tools.ts';
import { addressOf, type Case, CASES, configurationOf, documents, nameOf } from './kubeadm-differential-cases.ts';
import { describeFiles, readYaml, runKubeadm, withoutUnset } from './kubeadm-differential-reference.ts';

const scratch = mkdtempSync(join(tmpdir(), 'slipway-differential-'));

beforeAll(async () => {
  await need('Running kubeadm in its own namespaces', 'Linux', 'root');
  for (const version of kubernetesVersions) await kubernetesBin(version);
});
afterAll(() => rmSync(scratch, { recursive: true, force: true }));

async function runBoth(sample: Case, version: string) {
  const folder = mkdtempSync(join(scratch, 'case-'));
  const [config, patches, ours, theirs] = ['kubeadm.yaml', 'patches', 'ours', 'theirs'].map((name) =>
    join(folder, name),
  );
  mkdirSync(patches);
  for (const [name, list] of Object.entries(sample.patches ?? {})) {
    writeFileSync(join(patches, name), name.endsWith('.json') ? JSON.stringify(list[0]) : documents(list));
  }
  writeFileSync(config, configurationOf(sample, version, patches));
  const loaded = await loadFile(config);
  await renderHost(loaded, { nodeName: nameOf(sample), address: addressOf(sample), out: ours });
  const created = await runKubeadm(version, theirs, config, componentsOf(loaded.settings).includes('etcd'));
  return {
    ours,
    theirs,
    created,
    settings: loaded.settings,
    node: offlineNode(loaded, nameOf(sample), addressOf(sample)),
  };
}

/** By kind and name, with the YAML inside ConfigMaps parsed. */
function indexed(objects) {
  const entries = structuredClone(objects).map((object) => {
    for (const [key, text] of Object.entries(object.data ?? {}))
      if (key !== 'Corefile') object.data[key] = readYaml(text);
    // The API server fills this in.
    for (const subject of object.subjects ?? []) delete subject.apiGroup;
    return [`${object.kind}/${object.metadata.name}`, object];
  });
  return Object.fromEntries(entries);
}

const runs = kubernetesVersions.flatMap((version) =>
  CASES.filter(({ only = [version] }) => only.includes(version)).map(
    (sample) => [version, sample.title, sample] as const,
  ),
);

describe.each(runs)('kubeadm %s with %s', (version, _title, sample) => {
  let run: Awaited<ReturnType<typeof runBoth>>;
  beforeAll(async () => {
    run = await runBoth(sample, version);
  });

  test('writes the same manifests, certificates, keys and kubeconfigs, with the same modes', () => {
    const theirs = describeFiles(run.theirs);
    expect(Object.keys(theirs)).toHaveLength(sample.files ?? 31);
    expect(describeFiles(run.ours)).toEqual(theirs);
  });

  test('configures the kubelet the same way, but for the name and address that Slipway always gives', () => {
    const read = (folder: string, name: string) => {
      const path = join(folder, name);
      return existsSync(path) ? { text: readFileSync(path, 'utf8'), mode: statSync(path).mode } : undefined;
    };
    const pair = (name: string) => [
      read(join(run.ours, 'var/lib/kubelet'), name),
      read(join(run.theirs, 'dry-run'), name),
    ];

    const [config, theirConfig] = pair('config.yaml');
    expect(readYaml(config.text)).toEqual(withoutUnset(readYaml(theirConfig.text), readYaml(config.text)));
    expect(config.mode).toBe(theirConfig.mode);

    const [instance, theirInstance] = pair('instance-config.yaml');
    expect(instance).toEqual(theirInstance);

    const [flags, theirFlags] = pair('kubeadm-flags.env');
    expect({ ...flags, text: flags.text.replace(` --node-ip=${run.node.address}`, '') }).toEqual(theirFlags);
  });

  test('creates the same API objects', () => {
    const { settings, node } = run;
    const endpoint = endpointOf(settings, node);
    const ours = indexed([
      ...configObjects(settings, endpoint),
      ...bootstrapObjects(endpoint, readFileSync(join(run.theirs, 'dry-run/ca.crt'), 'utf8')),
      ...corednsObjects(settings, node.patches),
      ...kubeProxyObjects(settings, endpoint),
    ]);
    const theirs = indexed(run.created);
    delete ours['ClusterRoleBinding/kubeadm:apiserver-kubelet-client'];
    delete ours['DaemonSet/kube-proxy']?.spec.template.metadata.annotations;
    for (const { metadata } of Object.values(theirs)) {
      delete metadata.annotations?.['kubeadm.kubernetes.io/component-config.hash'];
    }
    const stored = theirs['ConfigMap/kubeadm-config'].data.ClusterConfiguration;
    if (stored.featureGates?.PublicKeysECDSA) {
      delete stored.featureGates.PublicKeysECDSA;
      stored.encryptionAlgorithm = 'ECDSA-P256';
    }
    expect(ours).toEqual(withoutUnset(theirs, ours));
  });
});
