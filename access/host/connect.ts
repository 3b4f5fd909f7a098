import { canonical } from '../../cluster/json.ts';
import { etcdOver, etcdTarget } from '../etcd/client.ts';
import type { Host } from '../host.ts';
import { KnownDigests } from '../known-digests.ts';
import { kubernetesOver } from '../kubernetes/api.ts';
import { lingering } from '../net/lingering.ts';
import { DialFailure, type Transport } from '../transport.ts';
import { changesOver } from './changes.ts';
import { gatherFacts } from './facts.ts';
import { fencedShell } from './fence.ts';
import { filesOver } from './files.ts';
import { networkOver } from './network.ts';
import { withResidents } from './resident.ts';
import { runtimeOver } from './runtime.ts';
import { rootShell } from './shell.ts';
import { unlessSudoStalls } from './slow-sudo.ts';
import { socketDialer } from './socket.ts';
import { systemOver } from './system.ts';
import { trailOver } from './trail.ts';
import { wipe } from './wipe.ts';

/** Credentials may be new on every attempt, so a long-lived worker must not keep a client for each. */
const CLIENTS_KEPT = 64;

/** Touches nothing until it is first used. Closing it closes its clients and the transport. */
export function hostOver(transport: Transport, known = new KnownDigests()): Host {
  const shell = withResidents(rootShell(transport));
  const dialSocket = socketDialer(transport, shell);
  const runtimes = clients((criSocket: string) =>
    lingering(() => runtimeOver(() => dialSocket(criSocket.replace(/^unix:\/\//, '')), shell)),
  );
  const etcds = clients((...[address, credentials]: Parameters<Host['etcd']>) => {
    const { host, port } = etcdTarget(address);
    return etcdOver(() => transport.dial(host, port), address, credentials);
  });
  const apis = clients((...[address, port, credentials]: Parameters<Host['kubernetes']>) =>
    lingering(() => kubernetesOver(() => transport.dial(address, port), address, port, credentials)),
  );

  /** Nothing can listen on port 0, so this only learns whether the host would have tried. */
  async function checkForwarding(): Promise<void> {
    try {
      (await transport.dial('127.0.0.1', 0)).destroy();
    } catch (error) {
      if (!(error instanceof DialFailure)) throw error;
    }
  }

  return {
    ...filesOver(shell, known),
    ...systemOver(shell),
    ...trailOver(shell),
    ...networkOver(transport),
    hostKey: () => transport.hostKey(),
    // This is the first contact, where a setting that would stop the work halfway is best named.
    facts: async () => (await Promise.all([unlessSudoStalls(transport, gatherFacts(shell)), checkForwarding()]))[0],
    runtime: runtimes.get,
    etcd: etcds.get,
    kubernetes: apis.get,
    fenced(token) {
      const fenced = fencedShell(shell, token);
      return {
        ...changesOver(transport.address, fenced, known),
        wipe: (what) => wipe(what, { shell: fenced, runtime: runtimes.get }),
      };
    },
    async close() {
      for (const kind of [runtimes, etcds, apis]) kind.close();
      await transport.close();
    },
  };
}

/** One client for equal arguments. Past the limit, the one that has gone unasked for the longest is closed. */
function clients<Args extends unknown[], Client extends { close(): void }>(make: (...args: Args) => Client) {
  const kept = new Map<string, Client>();
  const keepAtMost = (limit: number) => {
    for (const [key, client] of kept) {
      if (kept.size <= limit) return;
      kept.delete(key);
      client.close();
    }
  };
  return {
    get: (...args: Args): Client => {
      const key = canonical(args);
      const client = kept.get(key) ?? make(...args);
      kept.delete(key);
      kept.set(key, client);
      keepAtMost(CLIENTS_KEPT);
      return client;
    },
    close: () => keepAtMost(0),
  };
}
