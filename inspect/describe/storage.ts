// Volumes, their claims and their sources.
import { z } from 'zod';
import { type Fact, fact, section } from './description.ts';
import { conditionFacts, conditions, identityFacts, listOf, metadata, type Metadata, pairs } from './metadata.ts';
import { statusFacts, text, textMap, texts } from './metadata.ts';
import { requirement, requirementText } from './selector.ts';

/** Where kubectl's name is not the field's with a capital. */
const TITLES = new Map(
  Object.entries({
    awsElasticBlockStore: 'AWSElasticBlockStore',
    cephfs: 'CephFS',
    csi: 'CSI',
    fc: 'FC',
    fsType: 'FSType',
    gcePersistentDisk: 'GCEPersistentDisk',
    iscsi: 'ISCSI',
    local: 'LocalVolume',
    nfs: 'NFS',
    rbd: 'RBD',
    storageos: 'StorageOS',
  }),
);
const titleOf = (field: string) => TITLES.get(field) ?? field.charAt(0).toUpperCase() + field.slice(1);

const fields = z.record(z.string(), z.unknown());
const secretReference = z.object({ name: text, namespace: z.string().default("(the pod's)") });
const plainValue = z.union([z.string(), z.number(), z.boolean(), z.array(z.string())]);

function fieldFacts([field, value]: [string, unknown]): Fact[] {
  if (/secretRef$/i.test(field)) {
    const { name, namespace } = secretReference.parse(value);
    return section(titleOf(field), fact('SecretName', name), fact('SecretNamespace', namespace));
  }
  const map = z.record(z.string(), z.string()).safeParse(value).data;
  return fact(titleOf(field), map ? pairs(map) : plainValue.safeParse(value).data);
}

/** `holder` has one field, named for the type of source. All types are read alike, so a new one needs no code. */
export function sourceFacts(holder: Record<string, unknown>): Fact[] {
  return Object.entries(holder).flatMap(([type, value]) => {
    const source = fields.safeParse(value).data;
    if (!source) return [];
    const { type: subtype, ...rest } = source;
    return [
      ...fact('Type', titleOf(type)),
      ...fieldFacts([`${type}Type`, subtype]),
      ...Object.entries(rest).flatMap(fieldFacts),
    ];
  });
}

const ACCESS_MODES = { ReadWriteOnce: 'RWO', ReadOnlyMany: 'ROX', ReadWriteMany: 'RWX', ReadWriteOncePod: 'RWOP' };
const modesOf = (modes: string[]) =>
  Object.entries(ACCESS_MODES)
    .flatMap(([mode, short]) => (modes.includes(mode) ? short : []))
    .join();
const classOf = ({ annotations }: Metadata, named: string) =>
  annotations['volume.beta.kubernetes.io/storage-class'] ?? named;

const terms = listOf(z.object({ matchExpressions: listOf(requirement) }));
const volume = z.object({
  metadata,
  spec: z.looseObject({
    storageClassName: text,
    persistentVolumeReclaimPolicy: text,
    volumeMode: text,
    accessModes: texts,
    capacity: textMap,
    claimRef: z.object({ namespace: text, name: text }).optional(),
    nodeAffinity: z.object({ required: z.object({ nodeSelectorTerms: terms }).prefault({}) }).prefault({}),
  }),
  status: z.object({ phase: text, message: text }).prefault({}),
});

function sourceOf({ capacity, claimRef, nodeAffinity, ...rest }: z.infer<typeof volume>['spec']): Fact[] {
  return section('Source', sourceFacts(rest));
}

export function volumeFacts(object: unknown, now: number): Fact[] {
  const { metadata: meta, spec, status } = volume.parse(object);
  const affinity = spec.nodeAffinity.required.nodeSelectorTerms.map(({ matchExpressions }) =>
    matchExpressions.map(requirementText).join(),
  );
  return [
    identityFacts(meta),
    statusFacts(meta, status.phase, now),
    fact('Message', status.message),
    fact('StorageClass', classOf(meta, spec.storageClassName)),
    fact('Claim', spec.claimRef && `${spec.claimRef.namespace}/${spec.claimRef.name}`),
    fact('Reclaim Policy', spec.persistentVolumeReclaimPolicy),
    fact('Access Modes', modesOf(spec.accessModes)),
    fact('VolumeMode', spec.volumeMode),
    fact('Capacity', spec.capacity.storage),
    fact('Node Affinity', affinity),
    sourceOf(spec),
  ].flat();
}

const claim = z.object({
  metadata,
  spec: z.object({
    storageClassName: text,
    volumeName: text,
    volumeMode: text,
    resources: z.object({ requests: textMap }).prefault({}),
    dataSource: z.object({ kind: text, name: text }).nullish(),
  }),
  status: z.object({ phase: text, capacity: textMap, accessModes: texts, conditions }).prefault({}),
});

const mounting = z.object({
  metadata,
  spec: z.object({
    volumes: listOf(
      z.object({
        name: text,
        persistentVolumeClaim: z.object({ claimName: text }).optional(),
        ephemeral: z.object({}).optional(),
      }),
    ),
  }),
});

/** Empty while the claim is not bound. */
export const volumeNameOf = (object: unknown): string => claim.parse(object).spec.volumeName;

/** `pods` are those of its namespace. It is they that keep a deleted claim Terminating. */
export function claimFacts(object: unknown, around: { volume: unknown; pods: unknown[] }, now: number): Fact[] {
  const { metadata: meta, spec, status } = claim.parse(object);
  const users = around.pods
    .map((pod) => mounting.parse(pod))
    .filter(({ metadata: { name: pod }, spec: { volumes } }) =>
      volumes.some(
        ({ name, ephemeral, persistentVolumeClaim }) =>
          (ephemeral ? `${pod}-${name}` : persistentVolumeClaim?.claimName) === meta.name,
      ),
    )
    .map((pod) => pod.metadata.name);
  return [
    identityFacts(meta),
    statusFacts(meta, status.phase, now),
    fact('StorageClass', classOf(meta, spec.storageClassName)),
    fact('Volume', spec.volumeName),
    fact('Requested', spec.resources.requests.storage),
    fact('Capacity', status.capacity.storage),
    fact('Access Modes', modesOf(status.accessModes)),
    fact('VolumeMode', spec.volumeMode),
    fact('DataSource', spec.dataSource && `${spec.dataSource.kind}/${spec.dataSource.name}`),
    fact('Used By', users),
    conditionFacts(status.conditions),
    around.volume ? sourceOf(volume.parse(around.volume).spec) : [],
  ].flat();
}
