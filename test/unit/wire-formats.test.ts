import { Readable } from 'node:stream';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { logLines } from '../../access/host/runtime.ts';
import { removedApisInUse } from '../../access/kubernetes/removed-apis.ts';
import { frame, unframe } from '../../access/net/grpc.ts';

const seeded = { seed: 1 };

function messagesIn(bytes: Buffer, chunkSize: number) {
  const chunks = [];
  for (let at = 0; at < bytes.length; at += chunkSize) chunks.push(bytes.subarray(at, at + chunkSize));
  return Readable.from(unframe(Readable.from(chunks))).toArray();
}

test('gRPC messages come out whole however the bytes are cut up', async () => {
  const property = fc.asyncProperty(fc.array(fc.uint8Array()), fc.integer({ min: 1, max: 40 }), async (sent, size) => {
    expect(await messagesIn(Buffer.concat(sent.map(frame)), size)).toEqual(sent.map((bytes) => Buffer.from(bytes)));
  });
  await fc.assert(property, seeded);
});

test.each([1, 4, 5, 7])('a gRPC message that ends after %i of its 8 bytes is an error', async (length) => {
  await expect(messagesIn(frame(Buffer.from('abc')).subarray(0, length), 3)).rejects.toThrow('cut short');
});

test("a container's lines survive being split into records", () => {
  const text = fc.string({ unit: fc.constantFrom('a', ' ', '\r', 'é', ' stdout F ', 'P') });
  const property = fc.property(fc.array(fc.array(text, { minLength: 1 })), (lines) => {
    const records = lines.flatMap((parts) =>
      parts.map((part, index) => `2026-01-01T00:00:00.1Z stderr ${index < parts.length - 1 ? 'P' : 'F'} ${part}\n`),
    );
    expect(logLines(records.join(''))).toEqual(lines.map((parts) => parts.join('')));
  });
  fc.assert(property, seeded);
});

test('the two streams of a log do not mix, and an unfinished line is kept', () => {
  const records = 't stdout P one\nt stderr F two\nt stdout F  more\nnot a record\nt stderr P last\n';
  expect(logLines(records)).toEqual(['two', 'one more', 'not a record', 'last']);
});

test('each removed API is reported once, and minors are compared as numbers', async () => {
  const sample = (group: string, release: string, resource: string, subresource = '') =>
    `apiserver_requested_deprecated_apis{group="${group}",removed_release="${release}",resource="${resource}",` +
    `subresource="${subresource}",version="v1beta1"} 1\n`;
  const metrics = [
    '# TYPE apiserver_requested_deprecated_apis gauge\n',
    sample('', '', 'deprecated'),
    sample('', '1.9', 'ancient'),
    sample('example.test', '1.34', 'widgets'),
    sample('example.test', '1.34', 'widgets', 'status'),
    sample('example.test', '1.100', 'distant'),
  ];
  const problems = await removedApisInUse({ text: async () => metrics.join('') }, '1.34.3');
  expect(problems.map(({ reason }) => reason)).toEqual([
    'A client has used ancient in v1beta1, which Kubernetes 1.9 no longer serves.',
    'A client has used widgets in example.test/v1beta1, which Kubernetes 1.34 no longer serves.',
  ]);
});
