// The script and the reboot on a real shell with real locks, in private namespaces. These have no systemd and cannot
// reboot, so two small programs stand in for systemd-run and systemctl, and a file for the boot id.
import { afterEach, beforeEach, expect, test } from 'vitest';
import { changesOver } from '../../access/host/changes.ts';
import { gatherFacts } from '../../access/host/facts.ts';
import { fencedShell } from '../../access/host/fence.ts';
import { filesOver } from '../../access/host/files.ts';
import { LAUNCH, REBOOT, RUNS } from '../../activities/maintenance/host-scripts.ts';
import { rebootHost } from '../../activities/maintenance/reboot.ts';
import { runScript } from '../../activities/maintenance/script.ts';
import { Failure, withoutOutput } from '../../cluster/problem.ts';
import { privateHost } from '../fixtures/namespace.ts';

const SET_UP = String.raw`
  echo boot-1 >/run/boot; mount --bind /run/boot /proc/sys/kernel/random/boot_id
  mount -t tmpfs stubs /usr/local/sbin; cd /usr/local/sbin
  printf '%s\n' '#!/bin/sh' 'shift 3; setsid "$@" </dev/null >/dev/null 2>&1 5<&- & echo $! >/run/unit' >systemd-run
  printf '%s\n' '#!/bin/sh' '[ "$1" = reboot ] || exit 0' '[ ! -e /run/inhibited ] || { echo Inhibited; exit 1; }' \
    'echo boot-$$ | tee -a /run/reboots >/run/boot' >systemctl
  chmod +x systemd-run systemctl; touch /run/runs /run/reboots`;

const site = { settings: { version: '1.34.3' } };
const node = { name: 'w1', address: '127.0.0.1', role: 'worker' };
const WAITING = 'echo $$ >>/run/runs; until [ -e /run/go ]; do sleep 0.05; done';

let host;
let attempts = 0;
beforeEach(async () => {
  host = await privateHost();
  host.sh(SET_UP);
  expect(String(await host.shell.run('command -v systemctl'))).toBe('/usr/local/sbin/systemctl\n');
});
afterEach(() => host.close());

function attempt(signal = new AbortController().signal) {
  const change = changesOver('localhost', fencedShell(host.shell, { epoch: 1, attempt: ++attempts }));
  const reads = { ...filesOver(host.shell), facts: () => gatherFacts(host.shell) };
  return { host: reads, change, signal, pollMs: 20, waiting: () => undefined, did: () => undefined };
}

const run = (text, { at = attempt(), timeoutSeconds = 60, ...job } = {}) =>
  runScript(at, site, node, { round: 'r1', script: { text, timeoutSeconds }, ...job });
const linesIn = (file) => Number(host.sh(`wc -l </run/${file}`));

/** Leaves a script running, with nobody attached. */
async function abandon() {
  const stop = new AbortController();
  const running = run(WAITING, { at: attempt(stop.signal) });
  await expect.poll(() => linesIn('runs'), { timeout: 30_000 }).toBe(1);
  stop.abort();
  await expect(running).rejects.toThrow();
}

test('a script runs once in a round, under its own interpreter, and again in the next round', async () => {
  const text = '#!/usr/bin/env bash\n[[ $SLIPWAY_NODE ]] && echo "$SLIPWAY_NODE \'$HOME\'" >>/run/runs';
  expect([await run(text), await run(text)]).toEqual([{ run: 1 }, { run: 1 }]);
  expect(host.sh('cat /run/runs')).toBe("w1 '/root'");
  await run(text, { round: 'r2' });
  expect([linesIn('runs'), host.sh(`ls ${RUNS}`)]).toEqual([2, 'r2']);
});

test('a later attempt attaches to a running script, and a late launch starts nothing', async () => {
  await abandon();
  const at = attempt();
  const attached = run(WAITING, { at });
  await at.change.script(LAUNCH, { RUN: `${RUNS}/r1/1` }, 30_000);
  host.sh('touch /run/go');
  expect(await attached).toEqual({ run: 1 });
  host.sh(`sh ${RUNS}/r1/1/runner`);
  expect(linesIn('runs')).toBe(1);
});

test("neither another round's script nor a reboot begins while a script runs", async () => {
  await abandon();
  await expect(run('echo >>/run/runs', { round: 'r2', timeoutSeconds: 0.2 })).rejects.toThrow('script is running');
  const stop = new AbortController();
  const at = { ...attempt(stop.signal), waiting: (reason) => stop.abort(reason) };
  await expect(rebootHost(at, site, node, 'r2')).rejects.toThrow();
  expect([stop.signal.reason, linesIn('runs'), linesIn('reboots')]).toEqual(['A maintenance script is running.', 1, 0]);
});

test.each([
  ['boot-1', 'was killed'],
  ['boot-2', 'rebooted while the script ran'],
])('a script that was cut off is reported in %s, and runs again only when asked to', async (boot, words) => {
  await abandon();
  host.sh(`kill -9 $(cat /run/unit /run/runs); echo ${boot} >/run/boot; touch /run/go`);
  expect(await run(WAITING)).toMatchObject({ run: 1, problem: { reason: expect.stringContaining(words) } });
  expect(linesIn('runs')).toBe(1);
  expect([await run(WAITING, { failed: 1 }), await run(WAITING, { failed: 1 })]).toEqual([{ run: 2 }, { run: 2 }]);
  expect(linesIn('runs')).toBe(2);
});

test('a failure comes with its last lines for the terminal alone, and a script is stopped at its limit', async () => {
  const { problem } = await run('echo hunter2; echo no space >&2; exit 3');
  expect(problem).toMatchObject({
    reason: expect.stringMatching(/sha256:\w+\) exited with 3/),
    output: ['hunter2', 'no space'],
  });
  expect(JSON.stringify(withoutOutput(problem))).not.toContain('hunter2');
  expect((await run('sleep 60', { round: 'r2', timeoutSeconds: 0.1 })).problem?.reason).toContain('its limit');
});

test.each(['request', 'reply'])('a host reboots once, though the %s is lost and the request repeated', async (lost) => {
  const at = attempt();
  const { script } = at.change;
  at.change.script = async (...args) => {
    if (args[0] !== REBOOT) return script(...args);
    at.change.script = script;
    if (lost === 'reply') await script(...args);
    throw new Failure('transient', { name: 'SshConnectionLost', reason: 'Lost.', remedy: '' });
  };
  const boot = await rebootHost(at, site, node, 'r1');
  expect(await rebootHost(attempt(), site, node, 'r1')).toBe(boot);
  await attempt().change.script(REBOOT, { LEAVES_BOOT: 'boot-1' }, 30_000);
  expect(host.sh('cat /run/reboots')).toBe(boot);
});

test('a reboot that is turned down says so, and happens at the retry', async () => {
  host.sh('touch /run/inhibited');
  await expect(rebootHost(attempt(), site, node, 'r1')).rejects.toMatchObject({
    kind: 'refused',
    problems: [{ evidence: ['Inhibited'] }],
  });
  host.sh('rm /run/inhibited');
  await rebootHost(attempt(), site, node, 'r1');
  expect(linesIn('reboots')).toBe(1);
});
