// The worker on a host. It runs the activities of its own task queue, and no workflow.
import { NativeConnection, Worker } from '@temporalio/worker';
import { createActivities } from '../../activities/index.ts';
import type { ActivityDeps } from '../../activities/runtime/run.ts';
import { hostCodec } from '../codec/host-codec.ts';
import type { HostSettings, HostTemporal } from './settings.ts';

export interface HostWorkerOptions {
  settings: HostSettings;
  build: string;
  deps: Omit<ActivityDeps, 'queue'>;
  failureConverterPath: string;
}

export function connectionOf({ address, apiKey, tls }: HostTemporal) {
  const { serverName, ca, client } = tls ?? {};
  const options = {
    serverNameOverride: serverName,
    serverRootCACertificate: ca === undefined ? undefined : Buffer.from(ca),
    clientCertPair: client && { crt: Buffer.from(client.cert), key: Buffer.from(client.key) },
  };
  return { address, apiKey, tls: tls ? options : false };
}

/** `ended` settles once the worker has stopped, after `stop` or by itself. */
export async function startHostWorker({ settings, build, deps, failureConverterPath }: HostWorkerOptions) {
  const { address, queue, key, temporal } = settings;
  const codec = hostCodec(address, { id: key.id, secret: Buffer.from(key.secret, 'base64') }, build);
  const connection = await NativeConnection.connect(connectionOf(temporal));
  const worker = await Worker.create({
    connection,
    namespace: temporal.namespace,
    taskQueue: queue,
    identity: `slipway-host-worker:${address}:${build}`,
    dataConverter: { payloadCodecs: [codec], failureConverterPath },
    activities: createActivities({ ...deps, queue }),
    // One control-plane host may be waiting for every node at once, and a call left in the queue reads as an outage.
    maxConcurrentActivityTaskExecutions: 2000,
    // After a power cut, each poll that the server still believes in swallows one attempt.
    maxConcurrentActivityTaskPolls: 2,
    maxHeartbeatThrottleInterval: '1s',
    defaultHeartbeatThrottleInterval: '1s',
    shutdownGraceTime: 0,
  });
  return { ended: worker.run().finally(() => connection.close()), stop: () => worker.shutdown() };
}
