// Real host workers in this process, each in front of a fake host.
import { NativeConnection, Worker } from '@temporalio/worker';
import { join } from 'node:path';
import { afterEach } from 'vitest';
import { createActivities } from '../../../activities/index.ts';
import { hostSettingsOf } from '../../../client/host-workers.ts';
import { hostQueue } from '../../../cluster/calls.ts';
import { FAILURE_CONVERTER } from '../../../workers/codec/codec.ts';
import { hostCodec } from '../../../workers/codec/host-codec.ts';
import { openKeyring } from '../../../workers/codec/keyring.ts';
import { hostProgram } from '../../../workers/host/program.ts';
import { startHostWorker } from '../../../workers/host/worker.ts';
import { logSdkTo } from '../../../workers/operator/sdk-log.ts';
import { Line } from '../../fakes/line.ts';
import { CLUSTER } from '../operator.ts';
import { addressOf, office } from '../rig.ts';

logSdkTo(join(office.folder, 'sdk.log'));
export const stops = [];
afterEach(() => Promise.all(stops.splice(0).map((stop) => stop())));

export const { build } = await hostProgram();
export const viaWorker = (...hosts: string[]) => Object.fromEntries(hosts.map((host) => [host, { via: 'worker' }]));

/** All that the host holds. */
export async function settingsOf({ env }, host: string) {
  const address = addressOf(host);
  const temporal = { address: env.TEMPORAL_ADDRESS, namespace: 'default' };
  const spec = { address, queue: hostQueue(CLUSTER, address, 1) };
  return hostSettingsOf(spec, await openKeyring(env.SLIPWAY_HOME), temporal);
}

export const keyOf = ({ key }) => ({ id: key.id, secret: Buffer.from(key.secret, 'base64') });
export const surroundingsOver = (line: Line) => ({ host: line.host, cache: office.folder, pollMs: 1 });

function stopper(stop: () => void, ended: Promise<unknown>) {
  let stopped;
  const once = () => (stopped ??= (stop(), ended));
  stops.push(once);
  return once;
}

export async function startWorker(operator, host: string, options = {}) {
  const line = new Line(operator.world);
  const { stop, ended } = await startHostWorker({
    settings: await settingsOf(operator, host),
    build,
    deps: surroundingsOver(line),
    failureConverterPath: FAILURE_CONVERTER,
    ...options,
  });
  return { line, stop: stopper(stop, ended) };
}

async function startOwnWorker({ env }, options) {
  const connection = await NativeConnection.connect({ address: env.TEMPORAL_ADDRESS });
  const worker = await Worker.create({ connection, ...options });
  return stopper(
    () => worker.shutdown(),
    worker.run().finally(() => connection.close()),
  );
}

/** A host's worker as root on that host can change it. `lies` gives activities to run in place of the honest ones. */
export async function startLiar(operator, host: string, lies: (honest) => object) {
  const settings = await settingsOf(operator, host);
  const honest = createActivities({ ...surroundingsOver(new Line(operator.world)), queue: settings.queue });
  const payloadCodecs = [hostCodec(settings.address, keyOf(settings), build)];
  return startOwnWorker(operator, {
    taskQueue: settings.queue,
    dataConverter: { payloadCodecs, failureConverterPath: FAILURE_CONVERTER },
    activities: { ...honest, ...lies(honest) },
  });
}
