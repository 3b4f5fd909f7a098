import { execFileSync } from 'node:child_process';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { EXIT_OF_STATE, exitOfError, Interrupted } from '../../cli/exit.ts';
import { Invocation } from '../../cli/invocation.ts';
import { assertFresh } from '../../cli/saved-plan.ts';
import { boardLines } from '../../cli/views/board.ts';
import { certificateLines } from '../../cli/views/certificates.ts';
import { Journal } from '../../cli/views/journal.ts';
import { outcomeLines } from '../../cli/views/outcome.ts';
import { planLines } from '../../cli/views/plan.ts';
import { printed } from '../../cli/views/text.ts';
import { Failure } from '../../cluster/problem.ts';
import { InvalidFile } from '../../config/diagnostic.ts';
import { NOON, progressWith, stepOn } from '../fixtures/progress.ts';

const seeded = { seed: 7, numRuns: 200 };
const spellFor = (file) => new Invocation({ file }, new AbortController().signal).spell;
const swap = { name: 'Swap', reason: 'Swap is on.', remedy: 'Turn it off.', evidence: ['/swap 2G'] };

describe('a plan', () => {
  const diff = '--- a\n+++ b\n@@ -1 +1 @@\n-maxPods: 110\n+maxPods: 50\n';
  const change = { phase: 'kubelet-start', what: 'config.yaml', reason: 'differs', diff, restarts: 'kubelet' };
  const host = (n, fields = {}) => {
    return {
      address: `192.0.2.${n}`,
      name: `n${n}`,
      role: 'worker',
      action: 'change',
      changes: [change],
      drain: false,
      ...fields,
    };
  };
  const planWith = (hosts, fields = {}) => {
    const options = { limit: [], phases: [], skipPhases: [], ignorePreflightErrors: [] };
    const lists = { upgrades: [], changes: [], unlisted: [], warnings: [] };
    return {
      format: 1,
      cluster: 'prod',
      digest: 'a',
      options,
      create: false,
      from: '1.33.4',
      hosts,
      ...lists,
      ...fields,
    };
  };

  test('folds hosts with the same changes, and keeps apart one that is drained or drops a member', () => {
    const wiped = host(4, { role: 'control-plane', action: 'join', changes: [], dropsMember: '77' });
    const plan = planWith([host(1), host(2), host(3, { drain: true, changes: [] }), wiped], {
      unlisted: [{ address: '192.0.2.9', name: 'old' }],
    });
    expect(printed(planLines(plan, []))).toBe(`Cluster prod: Kubernetes 1.33.4

~ n1 (192.0.2.1), n2 (192.0.2.2) [worker]: change
    kubelet-start
      config.yaml: differs
        @@ -1 +1 @@
        -maxPods: 110
        +maxPods: 50
    restarts kubelet

~ n3 (192.0.2.3) [worker]: change
    drained first: its pods are evicted

+ n4 (192.0.2.4) [control-plane]: join
    DROPS its former etcd member 77

In the cluster but not in the file: old (192.0.2.9)
  They are left as they are. \`slipway remove HOST\` takes one out.

Plan: 1 host to join, 3 hosts to change.
  Restarts on n1, n2.
  Drains n3.
  Drops the former etcd member of n4.
`);
  });

  test("shows an edit once when it differs only in the hosts' own names and addresses", () => {
    const edit = (n, value) => [{ ...change, diff: `@@ -1 +1 @@\n+--name=n${n} --url=192.0.2.${n}:80 --max=${value}` }];
    const hosts = [1, 2, 3].map((n) => host(n, { changes: edit(n, n === 3 ? 9 : 5) }));
    const text = printed(planLines(planWith(hosts), []));
    expect(text.match(/--max=\d|as on n\d/g)).toEqual(['--max=5', 'as on n1', '--max=9']);
  });

  test('says that the API server and the kubelet restart along with etcd', () => {
    const plan = planWith([host(1, { changes: [{ ...change, restarts: 'etcd' }] })]);
    expect(printed(planLines(plan, []))).toContain('restarts etcd, kube-apiserver, kubelet');
  });

  test('lists the steps of each upgrade around its point of no return, with pools in their order', () => {
    const hosts = [host(1, { role: 'control-plane' }), host(2, { pool: 'a' }), host(3, { pool: 'b' }), host(4)];
    const text = printed(planLines(planWith(hosts, { from: '1.32.3', upgrades: ['1.33.4', '1.34.3'] }), ['b', 'a']));
    const steps = 'Stage.*snapshot.*POINT OF NO RETURN.*control plane.*n1.*kubelets.*addons.*workers: n4.*b: n3.*a: n2';
    expect(text).toMatch(new RegExp(`Upgrade 1.32.3 -> 1.33.4.*${steps}.*Upgrade 1.33.4 -> 1.34.3.*${steps}`, 's'));
  });

  test('that was saved is stale when its digest or its content differs, and says how', () => {
    const saved = planWith([host(1), host(2)]);
    const evidence = (now) => {
      try {
        return assertFresh(saved, now);
      } catch (error) {
        return error.problems[0].evidence;
      }
    };
    expect(evidence(structuredClone(saved))).toBeUndefined();
    expect(evidence({ ...saved, digest: 'b' })).toEqual([expect.stringContaining('cluster file')]);
    expect(evidence(planWith([host(1, { changes: [{ ...change, diff: 'other' }] }), host(3)]))).toEqual([
      'n2 (192.0.2.2): no longer in the file',
      'n1 (192.0.2.1): config.yaml would change in another way',
      'n3 (192.0.2.3): new in the file',
    ]);
  });
});

describe('the log of an operation', () => {
  const reader = (since) => {
    const journal = new Journal(since);
    return (seconds, ...steps) => printed(journal.news(progressWith(steps), NOON + seconds * 1000));
  };

  test('tells of a start, each failed attempt and the end, once each', () => {
    const news = reader(0);
    const step = (fields) => stepOn(1, 'certs', fields);
    const done = step({ state: 'done', attempts: 3, problems: [swap], endedAt: NOON + 5000, changed: ['ca.crt'] });
    const states = [step({}), ...[1, 2, 3, 3].map((attempts) => step({ attempts, problems: [swap] })), done, done];
    expect(states.map((state, second) => news(second, state)).join('')).toBe(`2026-03-01T12:00:00Z node-1 certs: started
2026-03-01T12:00:01Z node-1 certs: attempt 1 failed: Swap is on.
2026-03-01T12:00:03Z node-1 certs: attempt 2 failed: Swap is on.
2026-03-01T12:00:05Z node-1 certs: done in 5s: ca.crt
`);
  });

  test("gives a long wait's reason now and then", () => {
    const news = reader(0);
    const step = stepOn(1, 'drain', { waitingFor: 'budget shop/web' });
    const told = Array.from({ length: 60 }, (_, second) => news(second, step)).join('');
    expect(told.match(/waiting.*/g)).toEqual(['waiting (10s): budget shop/web', 'waiting (40s): budget shop/web']);
  });

  test('does not replay what had finished or failed before a resume', () => {
    const steps = [stepOn(1, 'certs', { state: 'done', endedAt: NOON + 1 }), stepOn(2, 'etcd', { problems: [swap] })];
    expect(reader(NOON + 60_000)(61, ...steps)).toBe('2026-03-01T12:01:01Z node-2 etcd: continuing\n');
  });
});

describe('the live view', () => {
  test('puts failures first, and counts the hosts that do not fit', () => {
    const steps = Array.from({ length: 50 }, (_, n) => stepOn(n, 'stage'));
    steps.push(
      stepOn(60, 'certs', { attempts: 2, problems: [swap] }),
      stepOn(61, 'preflight', { state: 'parked', problems: [swap] }),
    );
    expect(printed(boardLines(progressWith(steps), NOON + 65_000, { width: 79, height: 5 }))).toMatch(
      /^apply .*1m05s.*\n +node-61 +parked +preflight .*Swap is on.\n +node-60 +retrying .*attempt 2.*\n +node-0 .*\n +and 49 running\n$/,
    );
  });

  test('never outgrows the screen, whatever hosts say', () => {
    const text = fc.string({
      unit: fc.constantFrom('\n', '\t', '\r', '\x1b[2J', 'word ', 'é'),
      maxLength: 60,
      size: 'max',
    });
    const size = fc.record({ width: fc.integer({ min: 1, max: 120 }), height: fc.integer({ min: 1, max: 30 }) });
    const fits = (said, screen) => {
      const steps = said.map((waitingFor, n) => stepOn(n, 'stage', { waitingFor, name: waitingFor }));
      const lines = printed(boardLines(progressWith(steps), NOON, screen))
        .split('\n')
        .slice(0, -1);
      return lines.length <= screen.height && lines.every((line) => line.length <= screen.width);
    };
    fc.assert(fc.property(fc.array(text, { maxLength: 40, size: 'max' }), size, fits), seeded);
  });
});

test('a parked step is told with its host, phase, reason, evidence, remedy and the next commands', () => {
  const parked = progressWith([stepOn(1, 'preflight', { state: 'parked', problems: [swap] })], { state: 'parked' });
  const text = printed(outcomeLines(parked, spellFor('my prod.yaml')));
  expect(text).toContain(
    'node-1 (192.0.2.1) parked in preflight:\n  [Swap] Swap is on.\n    | /swap 2G\n    fix: Turn it off.',
  );
  for (const command of ['retry 192.0.2.1', 'skip 192.0.2.1', 'cancel']) {
    expect(text).toContain(`slipway ${command} -f 'my prod.yaml'`);
  }
});

test('a suggested command gives a shell the very name of the file', () => {
  const name = fc.string({ unit: fc.constantFrom(...` '"$\`\\*;#~!a`), minLength: 1 });
  const survives = (file) => {
    const [command] = outcomeLines(progressWith([], { state: 'failed' }), spellFor(file)).slice(-1);
    return execFileSync('sh', ['-c', `slipway() { printf %s "$3"; }; ${command}`]).toString() === file;
  };
  fc.assert(fc.property(name, survives), { ...seeded, numRuns: 50, examples: [['two  spaces']] });
});

test('no control character from a host reaches the terminal', () => {
  expect(printed(['a\x1b]0;title\x07b\x1b[2Jc\rd\u202ee'])).toBe('abcde\n');
  const isClean = (text) => !/[^\P{Cc}\n]/u.test(printed([text]));
  fc.assert(fc.property(fc.string({ unit: fc.nat(0xa0).map((code) => String.fromCharCode(code)) }), isClean), seeded);
});

test('each outcome has its documented exit code', () => {
  const codes = { done: 0, failed: 1, cancelled: 1, refused: 2, parked: 3, incomplete: 4, held: 5, waiting: 6 };
  expect(EXIT_OF_STATE).toMatchObject(codes);
  const failures = ['refused', 'held', 'transient', 'not-ready'].map((kind) => new Failure(kind, swap));
  expect([...failures, new InvalidFile([]), new Error(), new Interrupted()].map(exitOfError)).toEqual([
    2, 5, 1, 1, 2, 1, 130,
  ]);
});

test("of a fleet's certificates, the most urgent are shown", () => {
  const hosts = Array.from({ length: 5000 }, (_, n) => {
    const standing = n === 4321 ? { fault: 'missing' } : { expiresAt: NOON + (9000 - n) * 3_600_000 };
    return { name: `n${n}`, problems: [], certificates: [{ name: 'kubelet-client', type: 'kubelet', ...standing }] };
  });
  const lines = printed(certificateLines({ hosts, checkedAt: NOON }, spellFor(undefined))).split('\n');
  expect(lines.slice(1, 4).map((line) => line.split(' ')[0])).toEqual(['n4321', 'n4999', 'n4998']);
  expect(lines).toContain('The other 4980 expire no sooner. -o json lists all.');
  expect(lines.length).toBeLessThan(30);
});
