// Importing it starts a Temporal server for the file. After each test its fleets are closed, and their worlds checked.
import { join } from 'node:path';
import { afterEach, expect } from 'vitest';
import { startListener } from '../harness/listener.ts';
import { newFleet } from './fleets.ts';
import { office } from './rig.ts';

const open = [];

afterEach(async () => {
  for (const { fleet, listener } of open.splice(0)) {
    await fleet.close();
    listener.close();
    expect(Object.values(fleet.worlds).flatMap(({ violations }) => violations)).toEqual([]);
  }
});

/** Its clusters alert the listener. They have yet to be created. */
export async function fleetOf(name: string, waves, { failures = 0, hosts = ['cp1'] } = {}) {
  const listener = await startListener(failures);
  const variable = `HOOK_${name.toUpperCase()}`;
  process.env[variable] = listener.url;
  const base = { hosts, cluster: { notify: [{ url: { env: variable } }] } };
  const folder = join(office.folder, name);
  const fleet = await newFleet(folder, office.operator(undefined).env, name, waves, base);
  open.push({ fleet, listener });
  return { ...fleet, folder, alerts: listener.alerts };
}

export function expectRollout(progress, state: string) {
  expect(progress.state, JSON.stringify(progress, undefined, 1)).toBe(state);
  return progress;
}
