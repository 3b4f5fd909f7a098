// The one-shot pod that unpacks a snapshot into the data of a new etcd cluster with one member.
import { parse } from 'yaml';
import type { RuntimePod } from '../../access/host.ts';
import { RESTORE_MANIFEST } from '../../render/etcd-restore.ts';
import { EtcdCluster } from './etcd.ts';
import type { Machine } from './machine.ts';

/** The words with which it exits, if it fails. */
function unpack(machine: Machine, command: string[]): string | undefined {
  const { disk, world } = machine;
  const flag = (name: string) => command.find((word) => word.startsWith(`--${name}=`))?.slice(name.length + 3) ?? '';
  const [program = '', , , path = ''] = command;
  const snapshot = disk.file(path)?.bytes;
  if (!snapshot) return `open ${path}: no such file or directory`;
  if (disk.list(flag('data-dir')).length > 0) return `data-dir "${flag('data-dir')}" not empty`;
  const fault = world.faultOf(machine, program, command);
  if (fault) return fault;

  const cluster = new EtcdCluster(world);
  const [full, ...objects] = JSON.parse(snapshot.subarray(0, -32).toString());
  cluster.full = full;
  for (const [, object] of objects) {
    cluster.store.put(object);
    cluster.store.revision = Math.max(cluster.store.revision, Number(object.metadata.resourceVersion));
  }
  cluster.store.revision += Number(flag('bump-revision'));
  const member = Object.assign(cluster.add(flag('initial-advertise-peer-urls'), false), { name: flag('name') });
  world.unpacked.push(cluster);
  disk.write(`${flag('data-dir')}/member/wal/0.wal`, `${cluster.id} ${member.id}`, 0o600);
  return undefined;
}

/** Runs it to its end, if its manifest is there. */
export function runRestorePod(machine: Machine, nodeName: string): RuntimePod | undefined {
  const text = machine.disk.text(RESTORE_MANIFEST);
  if (!text) return undefined;
  const { metadata, spec } = parse(text);
  const [init, main] = [spec.initContainers[0], spec.containers[0]];
  const id = `${metadata.name}#${machine.world.nextId()}`;
  const lastWords = unpack(machine, init.command);
  machine.pods.logs.set(`${id}.${init.name}`, [lastWords ?? 'restored snapshot']);
  const containers = (lastWords ? [init] : [main, init]).map(
    ({ name }) => ({ id: `${id}.${name}`, name, state: 'exited', attempt: 0, createdAt: 0 }) as const,
  );
  return { ...metadata, id, name: `${metadata.name}-${nodeName}`, ready: false, containers };
}
