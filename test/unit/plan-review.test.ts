// What a reviewer reads: the Markdown, and which budgets would hold a drain.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { budgetObjection } from '../../access/kubernetes/budgets.ts';
import { planMarkdown } from '../../cli/views/markdown.ts';

/** What a Markdown renderer would interpret. */
const outsideCode = (text: string) => text.replace(/^(`{3,})diff\n[^]*?^\1$/gm, '');

test("users' text cannot leave its code block, or become markup", () => {
  const text = fc
    .array(fc.constantFrom('`', '```', '\n', '<b>', '</details>', '@team', '[a](b)', ' '))
    .map((parts) => parts.join(''));
  const property = fc.property(text, (given) => {
    const markdown = planMarkdown([[given], Array(20).fill(given), [given]], []);
    expect(outsideCode(markdown).replace(/^<details><summary>|<\/summary>$|^<\/details>$/gm, '')).not.toMatch(/[`<@[]/);
  });
  fc.assert(property, { seed: 16 });
});

test('a long section is folded, and a plan that is too long for a comment keeps its summary', () => {
  const host = ['~ a host', ...Array(200).fill({ text: `    +${'x'.repeat(60)}`, tone: 'good' })];
  const markdown = planMarkdown([['Cluster prod'], ...Array(10).fill(host), ['Plan: 10 hosts to change.']], []);
  expect(markdown.length).toBeLessThan(65_536);
  expect(markdown).toMatch(
    /Plan: 10 hosts[^]*<details><summary>.* a host \(201 lines\)[^]*^\+ +x+$[^]*left out: 6 sections/m,
  );
});

const budget = (status, spec = {}, name = 'web') => ({
  metadata: { namespace: 'shop', name },
  spec: { selector: { matchLabels: {}, matchExpressions: [{ key: 'app', operator: 'In', values: ['web'] }] }, ...spec },
  status: { disruptionsAllowed: 0, currentHealthy: 1, desiredHealthy: 1, ...status },
});
const pod = ({ app = 'web', ready = 'True', phase = 'Running', namespace = 'shop' } = {}) => ({
  metadata: { namespace, labels: { app } },
  status: { phase, conditions: [{ type: 'Ready', status: ready }] },
});

test.each([
  ['a budget with no room', [budget({})], pod(), /shop\/web allows no eviction/],
  [
    'two budgets, though both have room',
    ['a', 'b'].map((name) => budget({ disruptionsAllowed: 1 }, {}, name)),
    pod(),
    /overlap/,
  ],
  [
    'a budget that is broken, for an unready pod',
    [budget({ currentHealthy: 0 })],
    pod({ ready: 'False' }),
    /allows no/,
  ],
  ['a budget with room', [budget({ disruptionsAllowed: 1 })], pod(), /^$/],
  ["another app's budget", [budget({})], pod({ app: 'db' }), /^$/],
  ["another namespace's", [budget({})], pod({ namespace: 'other' }), /^$/],
  ['a budget that is met, for an unready pod', [budget({})], pod({ ready: 'False' }), /^$/],
  [
    'AlwaysAllow',
    [budget({ currentHealthy: 0 }, { unhealthyPodEvictionPolicy: 'AlwaysAllow' })],
    pod({ ready: 'False' }),
    /^$/,
  ],
  ['a pod that has not started', [budget({})], pod({ phase: 'Pending' }), /^$/],
])('eviction under %s', (_, budgets, given, words) => expect(budgetObjection(budgets, given) ?? '').toMatch(words));
