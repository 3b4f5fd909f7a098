// Flags that would break a rule of safety, or that the program is known to refuse.
import { isReservedEtcdFlag } from '../cluster/etcd.ts';
import type { Argument, LocalEtcd } from '../cluster/spec.ts';
import { atLeast, minorOf, OLDEST_MINOR, releaseOf } from '../cluster/versions.ts';
import type { Place } from './diagnostic.ts';

/** Whether the flags were written as a list or as a map. */
export function placeOfArgument(list: Place, { name }: Argument, index: number): Place {
  return list.children.get(index) ?? list.at(name);
}

export function refuseReservedEtcdFlag(name: string, place: Place): void {
  if (!isReservedEtcdFlag(name)) return;
  place.error(
    `etcd's --${name} cannot be set: a wrong value can split the cluster or lose its data.`,
    name === 'data-dir' ? 'Use etcd.local.dataDir.' : 'Remove it. Slipway manages membership from the list of hosts.',
  );
}

export function checkEtcdArguments(etcd: LocalEtcd, version: string | undefined, place: Place): void {
  const tag =
    etcd.imageTag ?? (version !== undefined && minorOf(version) >= OLDEST_MINOR ? releaseOf(version).etcd : undefined);
  for (const [index, argument] of etcd.extraArgs.entries()) {
    const at = placeOfArgument(place.at('extraArgs'), argument, index);
    refuseReservedEtcdFlag(argument.name, at);
    if (argument.name.startsWith('experimental-') && tag !== undefined && atLeast(tag, '3.7')) {
      at.error(`etcd ${tag} refuses every --experimental-* flag.`, 'Use the flag or feature gate that replaced it.');
    }
  }
  // etcd reads ETCD_DATA_DIR as --data-dir, and so on.
  for (const [index, { name }] of etcd.extraEnvs.entries()) {
    if (typeof name !== 'string' || !name.startsWith('ETCD_')) continue;
    refuseReservedEtcdFlag(name.slice('ETCD_'.length).toLowerCase().replaceAll('_', '-'), place.at('extraEnvs', index));
  }
}

export function checkKubeletArguments(args: Argument[], version: string, place: Place): void {
  for (const [index, argument] of args.entries()) {
    const at = placeOfArgument(place, argument, index);
    if (argument.name === 'pod-infra-container-image' && atLeast(version, '1.35')) {
      at.error(
        'From 1.35 the kubelet refuses this flag.',
        "Set the pause image in the container runtime's configuration.",
      );
    } else if (['kubeconfig', 'bootstrap-kubeconfig', 'config'].includes(argument.name)) {
      at.error(
        `The kubelet's --${argument.name} names a file that Slipway writes.`,
        'Remove it. Settings go in KubeletConfiguration.',
      );
    }
  }
}
