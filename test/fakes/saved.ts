// A world as bytes, so that test files can share a cluster that one of them has created.
import { deserialize, serialize } from 'node:v8';
import { Disk } from './disk.ts';
import { EtcdCluster, EtcdProcess } from './etcd.ts';
import { Invariants } from './invariants.ts';
import { Machine } from './machine.ts';
import { StaticPod, StaticPods } from './static-pods.ts';
import { Store } from './store.ts';
import { World } from './world.ts';

const CLASSES = [Disk, EtcdCluster, EtcdProcess, Invariants, Machine, StaticPod, StaticPods, Store, World];

export function saved(world: World): Buffer {
  const seen = new Set<object>([world]);
  for (const value of seen) {
    const inner = Buffer.isBuffer(value) ? [] : value instanceof Map ? value.values() : Object.values(value);
    for (const each of inner) if (typeof each === 'object' && each !== null) seen.add(each);
  }
  return serialize([world, CLASSES.map((type) => [...seen].filter((value) => value instanceof type))]);
}

export function loaded(bytes: Buffer): World {
  const [world, instances] = deserialize(bytes);
  for (const [index, type] of CLASSES.entries())
    for (const value of instances[index]) Object.setPrototypeOf(value, type.prototype);
  return world;
}
