import fc from 'fast-check';
import { expect, test } from 'vitest';
import { oneTimeKey, openWith, sealTo } from '../../access/crypto/envelope.ts';

const { publicKey, privateKey } = oneTimeKey();
const sealed = sealTo(publicKey, 'secret');

test('any text comes back, and is sealed differently each time', () => {
  const property = fc.property(fc.string({ unit: 'grapheme' }), (text) => {
    expect(openWith(privateKey, sealTo(publicKey, text))).toBe(text);
    expect(sealTo(publicKey, text)).not.toBe(sealTo(publicKey, text));
  });
  fc.assert(property, { seed: 1 });
});

test('another key is refused by its id', () => {
  expect(() => openWith(oneTimeKey().privateKey, sealed)).toThrow(`sealed to key ${sealed.split('.')[1]}`);
});

test('a newer format is refused by name', () => {
  expect(() => openWith(privateKey, 'slipway-envelope-2.anything')).toThrow('format slipway-envelope-2');
});

test('a change or a cut anywhere is refused', () => {
  // The last character of base64 has spare bits.
  for (let at = 0; at < sealed.length - 1; at++) {
    const changed = sealed.slice(0, at) + (sealed[at] === 'a' ? 'b' : 'a') + sealed.slice(at + 1);
    for (const text of [changed, sealed.slice(0, at)]) {
      expect(() => openWith(privateKey, text)).toThrow(expect.objectContaining({ kind: 'refused' }));
    }
  }
});
