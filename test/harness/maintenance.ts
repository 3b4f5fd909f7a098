// Patching and rebooting a whole cluster under load, with Slipway killed on the way.
import assert from 'node:assert/strict';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { LabHost } from '../lab/index.ts';
import type { Command } from './command.ts';
import { assertConverged } from './health.ts';
import { linesOf, onEach } from './hosts.ts';
import { assertDataAndQuorum, monitored } from './monitor.ts';
import type { Trial } from './trial.ts';
import { deployWeb } from './workload.ts';

const LONGEST_WRITE_GAP_MS = 5000;

/** The host itself counts its boots. containerd's shims ignore SIGTERM, and a shutdown would wait 90 s for them. */
const COUNT_BOOTS = `set -e
  mkdir -p /etc/systemd/system.conf.d
  printf '[Manager]\\nDefaultTimeoutStopSec=5s\\n' >/etc/systemd/system.conf.d/quick.conf
  printf '%s\\n' '[Service]' Type=oneshot 'ExecStart=/bin/sh -c "echo boot >>/root/events"' \\
    '[Install]' WantedBy=multi-user.target >/etc/systemd/system/count-boots.service
  systemctl daemon-reload; systemctl enable -q count-boots; : >/root/events`;

export const countBoots = (hosts: LabHost[]) => onEach(hosts, (host) => host.sh(COUNT_BOOTS));

/** A lab host that reboots only stops. While `work` runs, this starts it again, as firmware would. */
export async function withFirmware<T>(hosts: LabHost[], work: () => Promise<T>): Promise<T> {
  const over = new AbortController();
  const firmware = hosts.map(async (host) => {
    while (!over.signal.aborted) await host.boot().then(() => sleep(1000));
  });
  try {
    return await Promise.race([work(), ...firmware]);
  } finally {
    over.abort();
    await Promise.allSettled(firmware);
  }
}

/** Returns when the check passes on the host, which may be off meanwhile. */
async function reaches(command: Command, host: LabHost, check: string): Promise<void> {
  while ((await host.sh(check).catch(() => undefined)) === undefined) {
    assert(command.running, `${command.title} ended before ${host.name} got to \`${check}\`:\n${command.output}`);
    await sleep(300);
  }
}

/** For a running cluster of three control-plane hosts and two workers. */
export async function assertOneRebootEach(trial: Trial): Promise<void> {
  const { operator, hosts, lab, log } = trial;
  const script = join(lab.dir, 'patch.sh');
  await writeFile(script, '#!/bin/bash\necho "script on $SLIPWAY_NODE" >>/root/events\nsleep 3\n');
  await Promise.all([deployWeb(lab), countBoots(hosts)]);
  const maintain = (...more: string[]) => operator.start('maintain', '--run', script, '--reboot', '--yes', ...more);

  async function interrupted(): Promise<void> {
    await reaches(maintain(), trial.host(2), 'grep -q script /root/events');
    log.say('Killing Slipway and its Temporal server while the script runs on n2.');
    await operator.crash();
    await reaches(
      maintain(),
      trial.host(3),
      '[ "$(systemctl is-system-running)" = stopping ] || grep -q boot /root/events',
    );
    log.say("Killing Slipway in n3's reboot, and losing Temporal's database.");
    await operator.forgetHome();
    assert.match(await maintain('--take-over').exits(0), /have had their turn: n1, n2/);
  }

  const report = await monitored(trial, () => withFirmware(hosts, interrupted));
  const events = await onEach(hosts, async (host) => linesOf(await host.sh('cat /root/events')));
  log.say(`On the hosts: ${JSON.stringify(events)}`);
  assert.deepEqual(events, await onEach(hosts, async ({ name }) => [`script on ${name}`, 'boot']));
  assertDataAndQuorum(report);
  assert(report.writeGap <= LONGEST_WRITE_GAP_MS, `The API took no write for ${report.writeGap} ms.`);
  await assertConverged(trial);
  assert.match(await operator.run('history'), /maintain/);
}
