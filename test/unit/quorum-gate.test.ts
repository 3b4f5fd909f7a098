import fc from 'fast-check';
import { expect, test } from 'vitest';
import { mayAddLearner, mayPromote, mayRemove, mayTakeDown } from '../../cluster/gates/quorum.ts';

const url = (index) => `https://10.0.0.${index}:2380`;
/** V is a voter and L a learner; lower case is unhealthy. */
const membershipOf = (letters) =>
  [...letters].map((letter, index) => ({
    id: String(index),
    name: letter === 'l' ? '' : `m${index}`,
    peerUrls: [url(index)],
    learner: /l/i.test(letter),
    healthy: /[VL]/.test(letter),
    leader: false,
  }));
const gates = { mayTakeDown, mayAddLearner, mayPromote, mayRemove };

test.each([
  ['mayTakeDown', { V: 'go', VV: 'go', Vv: 'wait', vV: 'go', VVV: 'go', VVv: 'wait', vvV: 'go' }],
  ['mayTakeDown', { VVVVv: 'wait', VVVl: 'go', LVv: 'go' }],
  ['mayAddLearner', { lV: 'go', Vvv: 'go' }],
  ['mayPromote', { LV: 'go', lV: 'wait', LVVv: 'go', LVv: 'wait', vV: 'go' }],
  ['mayRemove', { V: 'refuse', VL: 'refuse', VV: 'go', vV: 'wait', vVV: 'go', VVv: 'wait', VVVv: 'go', lV: 'go' }],
])('%s judges the first member of each membership', (gate, wanted) => {
  const found = Object.keys(wanted).map((letters) => [letters, gates[gate](membershipOf(letters), url(0)).verdict]);
  expect(Object.fromEntries(found)).toEqual(wanted);
});

test.each([
  ['mayTakeDown', 'Vvv', 'go'],
  ['mayAddLearner', 'VVv', 'go'],
  ['mayAddLearner', 'Vv', 'wait'],
  ['mayAddLearner', 'VVVl', 'wait'],
  ['mayPromote', 'V', 'refuse'],
  ['mayRemove', 'Vvv', 'go'],
])('%s for a stranger to %s says %s', (gate, letters, verdict) => {
  expect(gates[gate](membershipOf(letters), url(9)).verdict).toBe(verdict);
});

test('no gate opens on an empty membership', () => {
  expect(Object.values(gates).map((gate) => gate([], url(0)).verdict)).toEqual(['wait', 'wait', 'wait', 'wait']);
});

test('a wait names the member that is down', () => {
  expect(mayTakeDown(membershipOf('VVv'), url(0)).reason).toMatch(/unhealthy: m2/);
});

const count = (letters, kind) => letters.filter((letter) => letter === kind).length;
const hasQuorum = (letters) => count(letters, 'V') > count(letters, 'v');
const memberships = fc.array(fc.constantFrom(...'VVVVvvLl'), { minLength: 1, maxLength: 7 });
const forAnyMember = (check) =>
  fc.assert(
    fc.property(memberships, fc.nat(), (letters, pick) => {
      const at = pick % letters.length;
      check(letters, at, (gate) => gate(membershipOf(letters), url(at)).verdict === 'go');
    }),
    { seed: 1, numRuns: 2000 },
  );

test('a healthy voter is taken down exactly when it would be the only one down', () => {
  forAnyMember((letters, at, goes) => {
    if (letters[at] === 'V') expect(goes(mayTakeDown)).toBe(count(letters, 'v') === 0);
    if (letters[at] === 'v') expect(goes(mayTakeDown)).toBe(true);
  });
});

test('a member is removed exactly when there is quorum before and after', () => {
  forAnyMember((letters, at, goes) => {
    expect(goes(mayRemove)).toBe(hasQuorum(letters) && hasQuorum(letters.toSpliced(at, 1)));
  });
});

test('a promotion leaves quorum', () => {
  forAnyMember((letters, at, goes) => {
    const voter = { L: 'V', l: 'v' }[letters[at]];
    if (voter && goes(mayPromote)) expect(hasQuorum(letters.with(at, voter))).toBe(true);
  });
});
