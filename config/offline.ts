// A file as it counts while no host is asked: its cluster is new.
import { withEncryptionDefault } from '../cluster/encryption.ts';
import { Failure, type Problem } from '../cluster/problem.ts';
import { checkComponents } from './components/check.ts';
import { loadFile } from './load.ts';
import type { ParsedFile } from './parse.ts';

export async function loadOffline(file: string): Promise<ParsedFile> {
  const loaded = await loadFile(file);
  return loaded.cluster ? { ...loaded, settings: withEncryptionDefault(loaded.cluster, undefined).settings } : loaded;
}

/** Gives the warnings, and throws the errors. */
export function validateComponents({ cluster, settings, hostFor }: ParsedFile, ignore: string[]): Problem[] {
  const isIpv6 = settings.kubeadm.networking.serviceSubnet.split(',')[0]?.includes(':');
  const hosts = cluster?.hosts ?? [hostFor('node', isIpv6 ? '2001:db8::1' : '192.0.2.1')];
  const { errors, warnings } = checkComponents({ settings, hosts }, [], ignore);
  if (errors.length > 0) throw new Failure('refused', ...errors);
  return warnings;
}
