// The line of a program's log that says why it is not up.
import { cureFor } from './cures.ts';
import type { Problem } from './problem.ts';

/** A usage text or a panic's stack follows the line that matters. */
export const LINES_SEARCHED = 600;
const LINES_SHOWN = 5;
const WIDTH = 400;

/** The ways in which Kubernetes' programs, etcd, containerd, CoreDNS, haproxy, systemd and Go itself give up. */
const FATAL = [
  /^(F\d{4} |Error: |error: |panic: |fatal error: |containerd: |\[FATAL]|\[ALERT]|plugin\/\w+: )/,
  /^(flag provided but not defined|invalid (boolean )?value ".*" for )/,
  /"command failed"|"level":"(fatal|panic)"|level=fatal|: Failed at step EXEC|Corefile:\d+ - /,
];
const ERROR = /^E\d{4} |^\[ERROR]|"level":"error"|level=error/;
/** What a tool adds after its complaint. */
const AFTERWORD = /^(Try .* for more information|Run .* for usage|Error occurred at line)/;
const STARTED = /^Start(ing|ed) /;
const EXITED = /^\S+\.service: Main process exited/;
const SYSTEMDS = /^(\S+\.service: (?!Failed at step)|Stopp(ing|ed) \S+\.service|Failed to start \S+\.service)/;

/** `exited`: a line that is no error may still be its last words. `stopped`: only giving up counts. */
export type Fate = 'exited' | 'running' | 'stopped';

/** A journal holds many runs. Of a unit that keeps exiting, the newest may not have failed yet. */
function lastRun(log: string[], fate: Fate): string[] {
  const end = fate === 'exited' ? log.findLastIndex((line) => EXITED.test(line)) : -1;
  const before = end < 0 ? log : log.slice(0, end);
  const start = before.findLastIndex((line) => STARTED.test(line));
  const run = before
    .slice(start + 1)
    .filter((line) => line.trim() !== '' && !SYSTEMDS.test(line) && !AFTERWORD.test(line));
  return run.length === 0 && start > 0 && fate === 'exited' ? lastRun(before.slice(0, start), fate) : run;
}

/** Without the time, the source line and the stack. */
function condensed(line: string): string {
  const field = (name: string) => new RegExp(String.raw`(?:"${name}":|\b${name}=)"((?:[^"\\]|\\.)*)"`).exec(line)?.[1];
  const klog = /^[IWEF]\d{4} [\d:.]+ +\d+ \S+] (.*)$/.exec(line)?.[1];
  const message = klog === undefined ? field('msg') : /^"((?:[^"\\]|\\.)*)"/.exec(klog)?.[1];
  const parts = [message, field('err') ?? field('error')].filter((part) => part && part !== 'command failed');
  const text = message === undefined || parts.length === 0 ? (klog ?? line) : parts.join(': ').replace(/\\+"/g, '"');
  return text.trim().slice(0, WIDTH);
}

/** `lines` lead up to the cause. */
export function causeIn(log: string[], fate: Fate): { cause?: string; lines: string[] } {
  const run = lastRun(log, fate);
  const candidates = [
    run.findLastIndex((line) => FATAL.some((pattern) => pattern.test(line))),
    fate === 'stopped' ? -1 : run.findLastIndex((line) => ERROR.test(line)),
    fate === 'exited' ? run.length - 1 : -1,
  ];
  const index = candidates.find((each) => each >= 0);
  const line = run[index ?? -1];
  const lines = run.slice(0, (index ?? run.length) + 1).slice(-LINES_SHOWN);
  return { cause: line && condensed(line), lines };
}

export const saying = (cause: string | undefined) => (cause ? ` It says: ${cause.replace(/\.$/, '')}.` : '');

export function withCause<P extends Problem>(problem: P, log: string[], fate: Fate): P {
  const { cause, lines } = causeIn(log, fate);
  const evidence = [...(problem.evidence ?? []), ...lines];
  return { ...problem, reason: problem.reason + saying(cause), remedy: cureFor(cause) ?? problem.remedy, evidence };
}
