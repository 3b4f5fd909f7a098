// A world's state with all that is random taken out, so that two ways of reaching it can be compared.
import { X509Certificate } from 'node:crypto';
import { AUDIT, CLAIM, CLUSTER_RECORD, FENCE, HOST_RECORD, KUBELET_DIR, RUN, STATE } from '../../cluster/paths.ts';
import { openClaim } from '../../cluster/records.ts';
import type { Machine } from './machine.ts';
import type { World } from './world.ts';

/** Which host holds the snapshot depends on who answered first, and a dated kubelet certificate is read by its link. */
const LEFT_OUT = new RegExp(
  `^(${FENCE}|${AUDIT}/.*|${CLAIM}|${STATE}/snapshots/.*|${RUN}/.*\\.started|${KUBELET_DIR}/pki/kubelet-client-\\d.*)$`,
);

function describeCertificate(pem: string): string {
  const { subject, subjectAltName, issuer } = new X509Certificate(pem.replaceAll('\\n', '\n'));
  return `<${subject} ${subjectAltName} by ${issuer}>`.replaceAll('\n', ' ');
}

/** Pod ranges go to nodes in the order in which they register. */
function generalise(text: string, world: World): string {
  const owners = new Map(world.store?.list('Node').map(({ metadata, spec }) => [spec?.podCIDRs?.[0], metadata.name]));
  return text
    .replace(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g, describeCertificate)
    .replace(/-----BEGIN ([A-Z ]+KEY)-----[^-]+-----END \1-----/g, '<$1>')
    .replace(/LS0tLS1CRUdJT[\w+/=]+/g, '<PEM>')
    .replace(/(slipway.io\/revision: ).*/, '$1<REVISION>')
    .replace(/slipway-[\da-f]{8}\b|(?<=secret: )\S{44,46}$/gm, '<KEY>')
    .replace(/(--initial-cluster=).*/, '$1<PEERS>')
    .replace(/\d+\.\d+\.\d+\.0\/24/g, (range) => `<RANGE OF ${owners.get(range)}>`);
}

function contentOf(path: string, text: string, world: World): unknown {
  if (path.endsWith('.wal')) return world.etcd?.members.find(({ id }) => text === `${world.etcd?.id} ${id}`)?.name;
  if (path === HOST_RECORD) return { ...JSON.parse(text), cluster: undefined };
  if (path === CLUSTER_RECORD) return { ...JSON.parse(generalise(text, world)), id: undefined, revision: undefined };
  const general = generalise(text, world);
  return path.endsWith('.sh') ? general.split(/\s+|'/).sort().join(' ') : general;
}

function machineState({ disk, world, units, routes, pods, kubelet }: Machine) {
  const files = [...disk.entries].flatMap(([path, entry]) => {
    const file = 'folder' in entry || LEFT_OUT.test(path) ? undefined : disk.file(path);
    return file ? [[path, { mode: file.mode, content: contentOf(path, `${file.bytes}`, world) }]] : [];
  });
  return {
    files: Object.fromEntries(files),
    units: structuredClone(Object.fromEntries(units)),
    routes: routes.map(({ to, via }) => generalise(`${to} ${via}`, world)).sort(),
    serving: [...pods.byName.keys()].map((name) => `${name} ${pods.serving(name)?.version}`).sort(),
    kubelet: kubelet?.version,
  };
}

export function stateOf(world: World) {
  world.settle();
  const objects = [...(world.store?.objects ?? [])]
    .filter(([, { kind }]) => kind !== 'Pod')
    .map(([key, { metadata, status, ...rest }]) => {
      const lasting = { ...rest, labels: metadata.labels, annotations: metadata.annotations ?? {} };
      return [key, { ...JSON.parse(generalise(JSON.stringify(lasting), world)), conditions: status?.conditions }];
    });
  const claims = [...world.machines.values()].flatMap(({ disk }) => disk.text(CLAIM) ?? []);
  return {
    claimed: openClaim(claims.map((text) => JSON.parse(text))) !== undefined,
    machines: Object.fromEntries([...world.machines.values()].map((machine) => [machine.name, machineState(machine)])),
    etcd: world.etcd?.members.map(({ name, learner }) => `${name}${learner ? ' (learner)' : ''}`).sort(),
    etcdClusters: world.etcdClusters.length,
    objects: Object.fromEntries(objects),
  };
}
