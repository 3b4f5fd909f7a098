import fc from 'fast-check';
import { expect, test } from 'vitest';
import { secretOf, tokenIn } from '../../activities/tokens/secret.ts';
import { generateToken } from '../../client/tokens.ts';
import { ALPHABET, drawToken, NODE_GROUP, parseId, parseToken, termsOf } from '../../cluster/tokens.ts';
import { descriptionLines, EVIDENCE, evidenceLines, fact } from '../../inspect/describe/description.ts';
import { subjectOf } from '../../inspect/describe/kinds.ts';

const seeded = { seed: 1 };
const TOKEN = 'abc123.0123456789abcdef';

test('each of the 36 characters comes from exactly one outcome of a draw, in every place', () => {
  const tokens = Array.from({ length: 36 }, (_, outcome) => drawToken((bound) => (expect(bound).toBe(36), outcome)));
  expect(tokens).toEqual([...'abcdefghijklmnopqrstuvwxyz0123456789'].map((c) => `${c.repeat(6)}.${c.repeat(16)}`));
});

test('generated tokens favour no character', () => {
  const drawn = Array.from({ length: 10_000 }, generateToken).join('').replaceAll('.', '');
  const expected = drawn.length / ALPHABET.length;
  const chiSquared = [...ALPHABET].reduce((sum, c) => sum + (drawn.split(c).length - 1 - expected) ** 2 / expected, 0);
  // Chance exceeds this less than once in 10^10 runs. A byte taken modulo 36 scores about 460.
  expect(chiSquared).toBeLessThan(125);
});

test("the defaults are kubeadm's, and a signing token is in no group", () => {
  const defaults = { usages: ['authentication', 'signing'], groups: [NODE_GROUP], description: '' };
  expect(termsOf({}, 0)).toEqual({ ...defaults, expiresAt: 24 * 3600_000 });
  expect(termsOf({ ttl: '0', usages: [' Signing', 'signing'] }, 0)).toEqual({
    ...defaults,
    usages: ['signing'],
    groups: [],
  });
});

test.each([
  [{ usages: ['signing', 'joining'] }, 'authentication, signing'],
  [{ groups: ['system:masters'] }, 'system:bootstrappers:'],
  [{ groups: ['system:bootstrappers:'] }, 'system:bootstrappers:'],
  [{ usages: ['signing'], groups: [NODE_GROUP] }, 'Add authentication'],
  [{ ttl: '2d' }, '48h'],
  [{ ttl: '-1h' }, '48h'],
  [{ description: 'two\nlines' }, '--description'],
])('%j is refused with what is valid', (request, remedy) => {
  const problems = [expect.objectContaining({ remedy: expect.stringContaining(remedy) })];
  expect(() => termsOf(request, 0)).toThrow(expect.objectContaining({ kind: 'refused', problems }));
});

test('a token is read as people save it, and a faulty one is not quoted', () => {
  expect([`\ufeff${TOKEN}\r\n`, ` ${TOKEN} `].map(parseToken)).toEqual([TOKEN, TOKEN]);
  expect([TOKEN, 'abc123'].map(parseId)).toEqual(['abc123', 'abc123']);
  for (const parse of [parseToken, parseId]) {
    for (const text of [TOKEN.toUpperCase(), `${TOKEN}0`, `${TOKEN}\n${TOKEN}`]) {
      expect(() => parse(text)).toThrow(/^(?![^]*0123456789)/);
    }
  }
});

test('a token comes back whole from its Secret', () => {
  const request = fc.record({
    ttl: fc.nat(1e6).map((seconds) => `${seconds}s`),
    usages: fc.subarray(['signing', 'authentication'], { minLength: 1 }),
    description: fc.string({ unit: fc.constantFrom(...'aZ9,é日🙂') }),
  });
  const property = fc.property(request, fc.nat(), (asked, now) => {
    const token = { token: TOKEN, ...termsOf(asked, now) };
    expect(tokenIn(secretOf(token))).toEqual(token);
  });
  fc.assert(property, seeded);
});

test.each([
  [['no', 'N1'], { kind: 'Node', name: 'n1' }],
  [['Pods/db-0'], { kind: 'Pod', name: 'db-0', namespace: 'shop' }],
  [['pv', 'disk'], { kind: 'PersistentVolume', name: 'disk' }],
  [['pdb.v1.policy', 'db'], { kind: 'PodDisruptionBudget', name: 'db', namespace: 'shop' }],
])('%j names an object as it does for kubectl', (words, subject) => {
  expect(subjectOf(words, 'shop')).toEqual(subject);
});

test.each([[['deployment', 'db']], [['pod']], [['pod/a', 'b']], [['pod', '..']]])('%j is refused', (words) => {
  expect(() => subjectOf(words)).toThrow(expect.objectContaining({ kind: 'refused' }));
});

test('no text puts a control character into a description, or takes its evidence past the limit', () => {
  const text = fc.string({ unit: fc.constantFrom(...'a :\n\r\t\0\x1b\x7f\x85\x9b\u2028\u202e'), maxLength: 500 });
  const property = fc.property(fc.array(fc.tuple(text, fc.array(text)), { maxLength: 30, size: 'max' }), (pairs) => {
    const description = { kind: 'Pod', name: 'p', facts: pairs.flatMap(([a, b]) => fact(a, b)), events: [] };
    expect(descriptionLines(description, 0).join('')).not.toMatch(/[\p{Cc}\p{Zl}\p{Bidi_Control}]/u);
    const evidence = evidenceLines(description, 0);
    expect(evidence.length).toBeLessThanOrEqual(EVIDENCE.facts + 3);
    expect(Math.max(...evidence.map((line) => line.length))).toBeLessThanOrEqual(EVIDENCE.width);
  });
  fc.assert(property, seeded);
});
