// A company's mirror on the lab's link: a download site with containerd 2, and a registry with and without a login.
import { execFileSync } from 'node:child_process';
import { mkdir, readdir, readFile, symlink, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { newerEtcdImage } from '../lab/images.ts';
import type { Lab, LabHost } from '../lab/index.ts';
import { stdoutOf } from '../lab/process.ts';
import { debianRoot, kubernetesBin } from '../lab/tools.ts';
import { imagesOf } from './closed-network.ts';
import { eventually } from './eventually.ts';
import { REGISTRY_USER, registryFiles } from './registry.ts';
import { currentRuntimeReleases, runtimeArtifacts } from './releases.ts';

const ADDRESS = '10.77.0.1';
const [SITE, OPEN] = [`${ADDRESS}:8080`, `${ADDRESS}:5001`];
/** It holds the same images, behind TLS and a password. */
export const PRIVATE_REGISTRY = `${ADDRESS}:5000`;

export type Mirror = Awaited<ReturnType<typeof startMirror>>;

/** `stock` must still have the lab's images, which it pushes. The mirror ends with the lab. */
export async function startMirror(lab: Lab, stock: LabHost, versions: string[]) {
  const [releases, etcd] = [await currentRuntimeReleases(), await newerEtcdImage()];
  const site = join(lab.dir, 'site');
  await mkdir(site);
  for (const name of await readdir(releases.folder)) await symlink(join(releases.folder, name), join(site, name));
  for (const version of versions) {
    const kubelet = join(site, `kubelet-${version}`);
    await symlink(join(await kubernetesBin(version), 'kubelet'), kubelet);
    await writeFile(`${kubelet}.sha256`, execFileSync('sha256sum', [kubelet]));
  }

  const registry = await registryFiles(join(lab.dir, 'registry'), 'registry.example', 5000, ADDRESS);
  const open = { ...registry.settings, auth: undefined, http: { addr: OPEN, secret: 'lab' } };
  await writeFile(`${registry.config}-open`, JSON.stringify(open));
  const servers = [
    lab.spawn(join(await debianRoot(), 'usr/bin/busybox'), ['httpd', '-f', '-p', SITE, '-h', site]),
    ...['', '-open'].map((ending) => lab.spawn('docker-registry', ['serve', registry.config + ending])),
  ];
  for (const { stdout, stderr } of servers) for (const stream of [stdout, stderr]) stream.resume();
  for (const address of [SITE, OPEN, PRIVATE_REGISTRY])
    await eventually(async () =>
      stdoutOf(address, await lab.run('bash', ['-c', `</dev/tcp/${address.replace(':', '/')}`])),
    );

  await stock.sh('ctr -n k8s.io images import -', await readFile(etcd.archive));
  const images = [...imagesOf(versions), [`registry.k8s.io/etcd:${etcd.tag}`, `k8s/etcd:${etcd.tag}`]];
  const pushes = images.map(([from, to]) => `ctr -n k8s.io images push --plain-http ${OPEN}/${to} ${from}`);
  await stock.sh(`set -e; { ${pushes.join('\n')}; } >/dev/null`);

  return {
    versions: releases.versions,
    etcdTag: etcd.tag,
    /** Fields of a Cluster document: nothing but addresses. */
    fields: {
      artifacts: { ...runtimeArtifacts(releases, `http://${SITE}`), kubelet: `http://${SITE}/kubelet-{version}` },
      registries: {
        'registry.k8s.io': { mirrors: [`http://${OPEN}/k8s`] },
        'docker.io': { mirrors: [`http://${OPEN}/hub`] },
      },
      check: { image: 'busybox:lab' },
    },
    login: { caFile: registry.caFile, username: REGISTRY_USER, password: { env: 'LAB_REGISTRY_PASSWORD' } },
    env: { LAB_REGISTRY_PASSWORD: registry.password },
  };
}
