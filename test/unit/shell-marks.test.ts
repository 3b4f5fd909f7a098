import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Bracketed } from '../../access/host/bracketed.ts';
import { quote } from '../../access/host/quote.ts';

test('output is told from login noise wherever the stream is split', () => {
  const mark = '0123456789abcdef0123456789abcdef';
  const text = fc.string({ unit: fc.constantFrom('<', '>', '\n', 'x', mark.slice(0, -1)) });
  const property = fc.property(text, text, text, fc.integer({ min: 1, max: 80 }), (before, inside, after, size) => {
    const whole = Buffer.from(`${before}${mark}<${inside}${mark}>${after}`);
    const output = new Bracketed(mark, false);
    let passed = '';
    for (let at = 0; at < whole.length; at += size) passed += String(output.take(whole.subarray(at, at + size)));
    expect([passed, output.state]).toEqual([inside, 'after']);
  });
  fc.assert(property, { seed: 7, numRuns: 500 });
});

test('text with a NUL is refused rather than cut short', () => {
  expect(() => quote('/etc\0/kubernetes')).toThrow('NUL');
});
