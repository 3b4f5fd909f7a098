// The operator's script runs detached on the host, and any attempt of any operation can attach to it.
import type { Script } from '../../cluster/intent.ts';
import { Failure, GO, type Problem, type Verdict } from '../../cluster/problem.ts';
import type { Site } from '../../cluster/site.ts';
import type { Node } from '../../cluster/spec.ts';
import { scriptDigest, scriptEnvironment } from '../node/hook.ts';
import { type Attempt, readFile, until, wait } from '../runtime/attempt.ts';
import { AWAY_SECONDS, awayVerdict } from './away.ts';
import { mayMaintain } from './health.ts';
import { BUSY, COMMAND_MS, IDLE, LAUNCH, runner, RUNS, TIMED_OUT, UNIT } from './host-scripts.ts';
import { turnFile, turnIn } from './records.ts';

const OUTPUT_LINES = 15;
const AGAIN = '`slipway retry` runs it again from its start; `slipway skip` leaves the host cordoned.';

export interface ScriptOutcome {
  run: number;
  /** Absent if it exited 0. */
  problem?: Problem;
}

export async function idleVerdict(at: Attempt): Promise<Verdict> {
  const { code, output } = await at.change.script(IDLE, {}, COMMAND_MS);
  if (code === 0) return GO;
  const reason = code === BUSY ? 'A maintenance script is running.' : `Its lock cannot be read: ${output.trim()}`;
  return wait(
    'ScriptRunning',
    reason,
    `Let it end, or stop it with \`systemctl stop ${UNIT}\` on the host. Then retry.`,
  );
}

async function launch(at: Attempt, site: Site, node: Node, round: string, run: number, script: Script): Promise<void> {
  const folder = `${RUNS}/${round}/${run}`;
  // Only an earlier round's script can be running, as this round's last one has ended.
  await until(at, script.timeoutSeconds, () => idleVerdict(at));
  if ((await readFile(at, `${folder}/started`)) !== undefined) return;
  const earlier = (await at.host.list(RUNS)).filter((name) => name !== round);
  await at.change.remove(earlier.map((name) => `${RUNS}/${name}`));
  await at.change.write([
    { path: `${folder}/script`, content: script.text, mode: 0o600 },
    { path: `${folder}/runner`, content: runner(folder, script, scriptEnvironment(site, node)), mode: 0o600 },
    turnFile({ ...(await turnIn(at, round)), run }),
  ]);
  await mayMaintain(at, site, node);
  const { code, output } = await at.change.script(LAUNCH, { RUN: folder }, COMMAND_MS);
  if (code === 0) return;
  const remedy = `Read \`journalctl -u ${UNIT}\` on the host, and check that its disk has room. Then retry.`;
  throw new Failure('transient', { name: 'Script', reason: 'The script did not start.', remedy, evidence: [output] });
}

function failureIn(result: string, folder: string, { text, timeoutSeconds }: Script): Problem | undefined {
  const [code, ...output] = result.trimEnd().split('\n');
  if (code === '0') return undefined;
  const hint = code === String(TIMED_OUT) ? `, as it does when it is stopped at its limit of ${timeoutSeconds} s` : '';
  return {
    name: 'ScriptFailed',
    reason: `The script (${scriptDigest(text)}) exited with ${code ?? ''}${hint}.`,
    remedy: `Its whole output is in ${folder}/output. ${AGAIN}`,
    output: output.slice(-OUTPUT_LINES),
  };
}

async function interruption(at: Attempt, folder: string): Promise<Problem> {
  const [boot, { bootId }] = await Promise.all([readFile(at, `${folder}/started`), at.host.facts()]);
  const how =
    boot?.trim() === bootId ? 'The script was killed, or its disk was full' : 'The host rebooted while the script ran';
  return {
    name: 'ScriptInterrupted',
    reason: `${how}, so it is not known how far it got. It has not been run again.`,
    remedy: `Read ${folder}/output, and check the host. ${AGAIN}`,
  };
}

/** Runs the script unless this round has. `failed` is a run whose failure the operator has answered with `retry`. */
export async function runScript(
  at: Attempt,
  site: Site,
  node: Node,
  { round, script, failed = 0 }: { round: string; script: Script; failed?: number },
): Promise<ScriptOutcome> {
  const run = Math.max((await turnIn(at, round)).run ?? 1, failed + 1);
  const folder = `${RUNS}/${round}/${run}`;
  if ((await readFile(at, `${folder}/started`)) === undefined) await launch(at, site, node, round, run, script);
  await until(at, script.timeoutSeconds + AWAY_SECONDS, () => idleVerdict(at).catch(awayVerdict));
  // It had started before the lock was seen to be free, so a result that is not there now will never be.
  const result = await readFile(at, `${folder}/result`);
  at.did('ran the script');
  return { run, problem: result === undefined ? await interruption(at, folder) : failureIn(result, folder, script) };
}
