// Reading and writing Slipway's own files on a host.
import { z } from 'zod';
import type { FileState, FileToWrite } from '../../access/host.ts';
import type { Round, Turn } from '../../cluster/maintenance.ts';
import { CLAIM, CLUSTER_RECORD, FENCE, HOST_RECORD } from '../../cluster/paths.ts';
import { Failure } from '../../cluster/problem.ts';
import type { Claim, ClusterRecord, HostRecord } from '../../cluster/records.ts';
import { ROTATED_KEYS, STAGES } from '../../cluster/rotation.ts';
import type { Node, Settings } from '../../cluster/spec.ts';
import type { Attempt } from '../runtime/attempt.ts';

const format = z.literal(1);
const role = z.enum(['control-plane', 'worker']);
const text = z.string();

// Loose objects keep the fields that a later release adds.
const member = z.looseObject({
  address: text,
  name: text,
  machineId: text,
  productUuid: text.optional(),
  role,
  joined: z.boolean(),
  voter: z.boolean().optional(),
  movedFrom: text.optional(),
  ssh: z.object({ host: text, port: z.int(), user: text }),
  hostKey: text.optional(),
  queue: text.optional(),
});

export const clusterRecordSchema: z.ZodType<ClusterRecord> = z.looseObject({
  format,
  id: text,
  name: text,
  revision: z.tuple([z.int(), z.int()]),
  stage: z.enum(['new', 'founded', 'running', 'restoring']),
  seed: text,
  ca: text.optional(),
  rotation: z
    .looseObject({
      id: text,
      keys: z.array(z.enum(ROTATED_KEYS)),
      stage: z.enum(STAGES),
      startedAt: z.number(),
      ca: z.object({ former: text, next: text }).optional(),
    })
    .optional(),
  applied: z.custom<Settings>((value) => z.object({ version: text, kubeadm: z.object({}) }).safeParse(value).success),
  started: text,
  etcdOffset: z.int().optional(),
  formerEndpoint: text.optional(),
  unapproved: z.array(z.object({ kind: text, group: text, hosts: z.array(text) })).optional(),
  upgrade: z
    .looseObject({
      from: text,
      to: text,
      startedAt: z.number(),
      snapshot: z.object({ host: text, path: text, sha256: text }),
    })
    .optional(),
  trial: z
    .looseObject({
      to: text,
      since: z.number().optional(),
      until: z.number().optional(),
      rollingBack: z.literal(true).optional(),
    })
    .optional(),
  unwiped: z.array(member).optional(),
  members: z.array(member),
});

const hostRecordSchema: z.ZodType<HostRecord> = z.looseObject({
  format,
  cluster: z.object({ id: text, name: text }),
  name: text,
  role,
  criSocket: text,
  joined: z.boolean(),
  folders: z.array(text),
});

const claimSchema: z.ZodType<Claim> = z.looseObject({
  format,
  epoch: z.int(),
  operation: text,
  server: text,
  actor: text,
  since: z.number(),
  released: z.boolean(),
});

type Found = ReadonlyMap<string, FileState>;

export function reader<T>(
  path: string,
  schema: z.ZodType<T>,
  otherwise = 'move the file away and apply again',
): (found: Found) => T | undefined {
  return (found) => {
    const file = found.get(path);
    try {
      return file && schema.parse(JSON.parse(file.content));
    } catch {
      throw new Failure('refused', {
        name: 'Record',
        reason: `${path} is damaged, or was written by a newer release of Slipway.`,
        remedy: `If its "format" is above 1, upgrade Slipway. Otherwise ${otherwise}.`,
      });
    }
  };
}

/** A cluster record at any path. */
export const recordIn = (path: string) => reader(path, clusterRecordSchema);
export const clusterRecordIn = recordIn(CLUSTER_RECORD);
export const hostRecordIn = reader(HOST_RECORD, hostRecordSchema);
export const claimIn = reader(CLAIM, claimSchema);

export const fenceIn = reader(FENCE, z.object({ format, epoch: z.int() }));

export function hostRecordOf(
  settings: Settings,
  node: Node,
  cluster: HostRecord['cluster'],
  joined: boolean,
): HostRecord {
  const { name, role, criSocket } = node;
  const { certificatesDir, etcd } = settings.kubeadm;
  const folders = [certificatesDir, ...(role === 'control-plane' && !etcd.external ? [etcd.local.dataDir] : [])];
  return { format: 1, cluster, name, role, criSocket, joined, folders };
}

export function recordFile(path: string, record: ClusterRecord | HostRecord | Claim | Round | Turn): FileToWrite {
  return { path, content: `${JSON.stringify(record, undefined, 2)}\n`, mode: 0o600 };
}

export async function saveRecord(at: Attempt, record: ClusterRecord): Promise<void> {
  await at.change.write([recordFile(CLUSTER_RECORD, record)]);
}
