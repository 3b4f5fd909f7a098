// Who accepts whose certificates and tokens. As in the real programs, some files are read at the start, and others each time.
import { hash } from 'node:crypto';
import { isSignedBy, publicKeyOf } from '../../render/pki/x509.ts';
import type { World } from './world.ts';

const verdicts = new Map<string, boolean>();

export function signedBy(cert = '', bundle = ''): boolean {
  const key = hash('sha256', cert + bundle);
  return verdicts.get(key) ?? verdicts.set(key, isSignedBy(cert, bundle)).get(key) ?? false;
}

/** The flags whose files a program reads only when it starts. */
export const READ_ONCE = [
  'trusted-ca-file',
  'etcd-cafile',
  'service-account-key-file',
  'service-account-signing-key-file',
];

/** Each pair of running programs of which one would turn the other away. */
export function distrustIn(world: World): string[] {
  const machines = [...world.machines.values()].filter(({ up }) => up);
  const running = (name: string) =>
    machines.flatMap(({ name: host, disk, pods }) => {
      const pod = pods.byName.get(name);
      const file = (flag: string) => disk.text(pod?.flag(flag) ?? '');
      return pod && pod.lastWords === undefined ? [{ host, file, loaded: pod.loaded }] : [];
    });
  const [members, servers] = [running('etcd'), running('kube-apiserver')];
  const found: string[] = [];
  const need = (holds: boolean, words: string) => holds || found.push(words);
  for (const { host, file, loaded } of members) {
    for (const peer of members)
      need(signedBy(peer.file('peer-cert-file'), loaded['trusted-ca-file']), `etcd ${host}: peer ${peer.host}`);
    for (const server of servers.filter((each) => each.host === host)) {
      need(signedBy(server.file('etcd-certfile'), loaded['trusted-ca-file']), `etcd ${host}: its API server`);
      need(signedBy(file('cert-file'), server.loaded['etcd-cafile']), `API server ${host}: its etcd`);
    }
  }
  for (const { host, file, loaded } of servers) {
    for (const signer of servers) {
      const key = publicKeyOf(signer.loaded['service-account-signing-key-file']);
      need(loaded['service-account-key-file'].includes(key), `API server ${host}: tokens of ${signer.host}`);
    }
    for (const { name, kubelet } of machines.filter((each) => each.kubelet)) {
      need(signedBy(kubelet?.cert, file('client-ca-file')), `API server ${host}: kubelet ${name}`);
      need(signedBy(file('tls-cert-file'), kubelet?.ca), `kubelet ${name}: API server ${host}`);
    }
  }
  return found;
}
