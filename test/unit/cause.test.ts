import fc from 'fast-check';
import { expect, test } from 'vitest';
import { causeIn } from '../../cluster/cause.ts';
import { cureFor } from '../../cluster/cures.ts';

const USAGE = ['Usage:', ...Array(300).fill("  --error-flag 'x'"), '    Error codes are listed here.'];
const klog = (level: string, text: string) => `${level}1231 05:00:00.000000    1234 run.go:72] ${text}`;
const exit = (unit: string) => [
  `${unit}: Main process exited, code=exited, status=1/FAILURE`,
  `${unit}: Failed with result 'exit-code'.`,
];
const SWAP = 'failed to run Kubelet: running with swap on is not supported';

// prettier-ignore
test.each([
  ['a bad etcd flag', ['flag provided but not defined: -x', ...USAGE], 'flag provided but not defined: -x', /Correct that flag/],
  ['a bad etcd value', ['invalid value "4Gi" for flag -q: parse error', ...USAGE], 'invalid value "4Gi" for flag -q: parse error', /Correct that flag/],
  ["etcd's JSON", ['{"level":"fatal","ts":"x","msg":"discovery failed","error":"bind: address already in use","stacktrace":"a\\nb"}'], 'discovery failed: bind: address already in use', /ss -ltnp/],
  ['a kubelet in its next start', ['Started kubelet.service', klog('E', `"command failed" err="${SWAP}"`), ...exit('kubelet.service'), 'Started kubelet.service', klog('E', '"noise"')], SWAP, /swapoff/],
  ['a kubelet that logs and exits', ['Started kubelet.service', klog('E', '"noise"'), klog('E', '"Failed to start" err="open /x: no such file or directory"'), ...exit('kubelet.service')], 'Failed to start: open /x: no such file or directory', /Put that file/],
  ['a script', ['Starting x.service - X...', 'iptables-restore: line 3 failed', ...exit('x.service'), 'Failed to start x.service - X.'], 'iptables-restore: line 3 failed', undefined],
  ['a tool that points to its help', ['iptables-restore: Chain does not exist', 'Error occurred at line: 5', "Try `iptables-restore -h' for more information."], 'iptables-restore: Chain does not exist', undefined],
  ['a loop in CoreDNS', ['.:53', '[FATAL] plugin/loop: Loop (127.0.0.1:1 -> :53) detected for zone "."'], '[FATAL] plugin/loop: Loop (127.0.0.1:1 -> :53) detected for zone "."', /resolvConf/],
  ['a panic', [klog('E', 'noise'), 'panic: boom', 'goroutine 1 [running]:', klog('E', 'late')], 'panic: boom', undefined],
  ['a program for another machine', ['exec format error', ''], 'exec format error', /architecture/],
])('%s is told by the line that says why', (_, log, cause, cure) => {
  const found = causeIn(log, 'exited');
  expect(found.cause).toBe(cause);
  expect(found.lines).not.toContain('Usage:');
  expect(cureFor(found.cause)).toEqual(cure && expect.stringMatching(cure));
});

test("an earlier run's failure is not blamed on a unit that runs, or that was stopped", () => {
  const log = [
    'Started kubelet.service',
    'Error: old',
    ...exit('kubelet.service'),
    'Started kubelet.service',
    klog('I', 'fine'),
  ];
  expect(causeIn(log, 'running').cause).toBeUndefined();
  expect(causeIn([...log, klog('E', 'noise'), 'Stopped kubelet.service'], 'stopped').cause).toBeUndefined();
});

test('any log gives a few of its own lines, and a short cause', () => {
  const line = fc.oneof(fc.string(), fc.constantFrom('Started x', ...exit('x.service'), 'Error: x', 'x'.repeat(5000)));
  const property = fc.property(fc.array(line), fc.constantFrom('exited', 'running', 'stopped'), (log, fate) => {
    const { cause = '', lines } = causeIn(log, fate);
    expect(cause.length).toBeLessThanOrEqual(400);
    expect(lines.length).toBeLessThanOrEqual(5);
    expect(log).toEqual(expect.arrayContaining(lines));
  });
  fc.assert(property, { seed: 6 });
});
