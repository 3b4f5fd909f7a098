// The managed endpoint on one control-plane host.
import { setTimeout as sleep } from 'node:timers/promises';
import { LINES_SEARCHED, withCause } from '../../cluster/cause.ts';
import { Failure, refusal } from '../../cluster/problem.ts';
import type { Site } from '../../cluster/site.ts';
import type { Node } from '../../cluster/spec.ts';
import {
  addressLine,
  ENDPOINT_FILES,
  ENDPOINT_FOLDER,
  ENDPOINT_UNITS,
  endpointFiles,
  HAPROXY,
  KEEPALIVED,
  TAKEOVER_SECONDS,
} from '../../render/endpoint.ts';
import type { Endpoint } from '../../render/output.ts';
import { unitPath } from '../../render/systemd.ts';
import type { Resource } from '../resources/converge.ts';
import { files } from '../resources/files.ts';
import { restartReason, runningService } from '../resources/service.ts';
import { type Attempt, readFile } from '../runtime/attempt.ts';
import { assertAddressFree, assertPortFree, assertPrograms, deviceOf, type ProbeResult } from './checks.ts';

const SETTLE_MS = 500;
const SYSTEMCTL_TIMEOUT_MS = 120_000;

function once<T>(make: () => Promise<T>): () => Promise<T> {
  let made: Promise<T> | undefined;
  return () => (made ??= make());
}

/** The arguments are Slipway's own words. */
async function systemctl(at: Attempt, ...args: string[]): Promise<void> {
  const command = ['systemctl', ...args].join(' ');
  const { code, output } = await at.change.script(command, {}, SYSTEMCTL_TIMEOUT_MS);
  if (code === 0) return;
  throw new Failure('transient', {
    name: 'Endpoint',
    reason: `\`${command}\` exited with ${code}.`,
    remedy: 'Read `journalctl -u slipway-haproxy -u slipway-keepalived` on the host.',
    evidence: output.split('\n'),
  });
}

/** systemd calls keepalived started before it has read its configuration, so the unit is looked at a moment later. */
async function start(at: Attempt, unit: string): Promise<void> {
  await at.change.service(unit, 'restart');
  await sleep(SETTLE_MS, undefined, { signal: at.signal });
  if ((await at.host.service(unit)).active) return;
  const problem = {
    name: 'Endpoint',
    reason: `${unit} ended as soon as it had started.`,
    remedy: 'Mend what its log names, then retry.',
  };
  throw new Failure('transient', withCause(problem, await at.host.journal(unit, LINES_SEARCHED), 'exited'));
}

/** New backends and a new port need no restart, so no connection is dropped for them. */
function reloadedHaproxy(at: Attempt): Resource {
  const { unit, config } = HAPROXY;
  return {
    async check(pending) {
      const reason =
        !pending.has(unit) && (await restartReason(at, { unit, inputs: [config], partial: true }, pending));
      return reason ? [{ what: unit, reason: `${reason}; it reloads and keeps its connections` }] : [];
    },
    apply: () => systemctl(at, 'reload', unit),
  };
}

/** A host that takes the address from under a holder cannot hear that holder, and must not stay beside it. */
async function startKeepalived(at: Attempt, address: string, before: () => Promise<ProbeResult>): Promise<void> {
  const holds = async () => (await at.host.facts()).network?.addresses.includes(address);
  const heldElsewhere = (await before()) !== 'unreachable' && !(await holds());
  await start(at, KEEPALIVED.unit);
  if (!heldElsewhere) return;
  at.waiting(`Checking that keepalived hears the holder of ${address}.`);
  await sleep(TAKEOVER_SECONDS * 1000, undefined, { signal: at.signal });
  at.waiting(undefined);
  if (!(await holds())) return;
  await systemctl(at, 'disable', '--now', KEEPALIVED.unit);
  throw refusal(
    'VirtualIpAdverts',
    `It heard nothing from the host that holds ${address} and took the address too, so its keepalived was stopped.`,
    'Let multicast VRRP (IP protocol 112) pass between the control-plane hosts, then retry.',
  );
}

function managed(at: Attempt, site: Site, node: Node, listener: Endpoint, unprepared: boolean): Resource[] {
  const answer = once(() => at.host.probe(listener.host, listener.port));
  const rendered = once(async () => {
    const [facts, config] = await Promise.all([at.host.facts(), readFile(at, KEEPALIVED.config)]);
    if (!unprepared) await assertPrograms(at);
    // Without `ip` the interface is unknown. Such a host has none of the files, so no diff shows the gap.
    const device = unprepared && !facts.network ? '' : deviceOf(facts, listener.host);
    await assertPortFree(at, facts, listener);
    if (!config?.includes(addressLine(listener.host)))
      await assertAddressFree(at, listener, await answer(), site.controlPlane);
    return files(at, endpointFiles(listener, site.controlPlane, { address: node.address, device }));
  });
  return [
    {
      check: async (pending) => (await rendered()).check(pending),
      apply: async (differences) => (await rendered()).apply(differences),
    },
    runningService(at, { unit: HAPROXY.unit, inputs: [unitPath(HAPROXY.unit)], partial: true }, () =>
      start(at, HAPROXY.unit),
    ),
    reloadedHaproxy(at),
    runningService(at, { unit: KEEPALIVED.unit, inputs: [unitPath(KEEPALIVED.unit), KEEPALIVED.config] }, () =>
      startKeepalived(at, listener.host, answer),
    ),
  ];
}

/** What an earlier file's virtualIp has left. */
function retired(at: Attempt): Resource {
  return {
    async check() {
      const reason =
        'is stopped and removed, as the file has no virtualIp; whatever still uses that address loses the API';
      return (await at.host.read(ENDPOINT_FILES)).size > 0 ? [{ what: 'the managed endpoint', reason }] : [];
    },
    async apply() {
      for (const unit of ENDPOINT_UNITS)
        if ((await at.host.service(unit)).exists) await systemctl(at, 'disable', '--now', unit);
      await at.change.remove([ENDPOINT_FOLDER, ...ENDPOINT_FILES]);
      await systemctl(at, 'daemon-reload');
    },
  };
}

/** `unprepared`: preparation is still to come, and will install the programs that the host lacks. */
export function endpointResources(at: Attempt, site: Site, node: Node, unprepared = node.prepare ?? false): Resource[] {
  const { virtualIp } = site.settings;
  if (!virtualIp) return [retired(at)];
  return managed(at, site, node, { host: virtualIp.address, port: site.endpoint.port }, unprepared);
}
