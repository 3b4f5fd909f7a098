import { join } from 'node:path';
import { canonical } from '../cluster/json.ts';
import type { Host } from './host.ts';
import { hostOver } from './host/connect.ts';
import { closedAlready } from './host/exec.ts';
import { KnownDigests } from './known-digests.ts';
import type { SshTarget } from './ssh/route.ts';
import { SshFleet, type SshOptions, sshTransport } from './ssh/transport.ts';

export interface HostPool {
  /** The same Host for the same address and SSH settings. It connects when it is first used. */
  host(target: SshTarget): Host;
  /** Afterwards nothing of the pool keeps the process alive. */
  close(): Promise<void>;
}

export function hostPool(options: SshOptions): HostPool {
  const hosts = new Map<string, Host>();
  const fleet = new SshFleet(options);
  let closed = false;
  return {
    host({ address, ssh }) {
      if (closed) throw closedAlready(address);
      const key = canonical({ address, ssh });
      const known = () => new KnownDigests(join(options.home, 'digests', `${encodeURIComponent(address)}.json`));
      const host = hosts.get(key) ?? hostOver(sshTransport({ address, ssh }, fleet), known());
      hosts.set(key, host);
      return host;
    },
    async close() {
      closed = true;
      await Promise.all([...hosts.values()].map((host) => host.close()));
      fleet.gateways.close();
    },
  };
}
