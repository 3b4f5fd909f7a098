// What Slipway has installed on a host, and so may change.
import { z } from 'zod';
import type { Host } from '../../access/host.ts';
import { type HostBaseline, mayGetRuntime, PREPARED_RECORD, runtimeSettingsIn } from '../../cluster/preparation.ts';
import { refusal } from '../../cluster/problem.ts';
import type { HostSpec, Settings } from '../../cluster/spec.ts';
import { type Attempt, readFile } from '../runtime/attempt.ts';

const recordSchema = z.looseObject({
  format: z.literal(1),
  /** Set before anything of containerd is installed, so that half of it is never taken for another's. */
  runtime: z.boolean(),
  /** The SHA-256 of the artifact that each program came from. */
  installed: z.record(z.string(), z.string()),
});
type PreparedRecord = z.output<typeof recordSchema>;

export function recordIn({ record }: Pick<HostBaseline, 'record'>): PreparedRecord {
  try {
    return record === undefined ? { format: 1, runtime: false, installed: {} } : recordSchema.parse(JSON.parse(record));
  } catch {
    throw refusal(
      'HostState',
      `${PREPARED_RECORD} is damaged, or a newer Slipway wrote it.`,
      'Upgrade Slipway. If the file is damaged, delete it: the runtime then keeps its settings.',
    );
  }
}

export function preparedFile(record: PreparedRecord) {
  return { path: PREPARED_RECORD, content: `${JSON.stringify(record)}\n`, mode: 0o600 };
}

/** Slipway has installed the runtime, or is about to, perhaps in the place of another's. */
export function ownsRuntime(settings: Settings, spec: HostSpec, found: HostBaseline): boolean {
  const isFree = !found.hasRuntime || settings.preparation?.runtime === 'adopt';
  return mayGetRuntime(spec) && (isFree || recordIn(found).runtime);
}

/** As `ownsRuntime`, for a host that has been through preparation: there, the record alone tells. */
export async function hasOwnRuntime(at: Attempt, spec: HostSpec): Promise<boolean> {
  return mayGetRuntime(spec) && recordIn({ record: await readFile(at, PREPARED_RECORD) }).runtime;
}

/** The fields of the file that do not reach this host's runtime. */
export async function settingsNotApplied(host: Host, settings: Settings, spec: HostSpec): Promise<string[]> {
  const given = runtimeSettingsIn(settings);
  if (given.length === 0 || !mayGetRuntime(spec)) return given;
  return ownsRuntime(settings, spec, await host.baseline([], [])) ? [] : given;
}
