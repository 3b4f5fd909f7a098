// The program that systemd starts on a host: node worker.cjs SETTINGS CACHE. It runs only as a CommonJS bundle.
import { DefaultFailureConverter } from '@temporalio/common';
import { DefaultLogger, Runtime } from '@temporalio/worker';
import { readFileSync } from 'node:fs';
import { hostOver } from '../../access/host/connect.ts';
import { localTransport } from '../../access/host/local.ts';
import { messageOf } from '../../cluster/problem.ts';
import { buildOf } from '../codec/host-codec.ts';
import { hostSettingsIn } from './settings.ts';
import { startHostWorker } from './worker.ts';

/** The SDK loads its converter from a path, and this file is the only one there is. */
export const failureConverter = new DefaultFailureConverter({ encodeCommonAttributes: true });

async function main([, , path = '', cache = '']: string[]): Promise<void> {
  const settings = hostSettingsIn(readFileSync(path, 'utf8'));
  if (!settings) throw new Error(`${path} is damaged, or was written by a newer Slipway. Install the worker again.`);
  Runtime.install({
    // The other fields of an entry may hold what the codec seals.
    logger: new DefaultLogger('WARN', ({ message, meta }) => console.error(message, meta?.activityType ?? '')),
    telemetryOptions: { logging: { filter: { core: 'WARN', other: 'ERROR' }, forward: {} } },
  });
  const host = hostOver(localTransport(settings.address));
  const build = buildOf(readFileSync(__filename));
  const deps = { host: () => host, cache, pollMs: 300 };
  const worker = await startHostWorker({ settings, build, deps, failureConverterPath: __filename });
  console.log(`Build ${build} serves ${settings.queue} at ${settings.temporal.address}, with key ${settings.key.id}.`);
  await worker.ended;
}

main(process.argv).then(
  () => process.exit(0),
  (error: unknown) => {
    console.error(messageOf(error));
    process.exit(1);
  },
);
