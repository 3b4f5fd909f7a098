import { readFile } from 'node:fs/promises';
import { hostname } from 'node:os';
import { Failure, messageOf } from '../cluster/problem.ts';
import { placeOfSecret, type SecretRef } from '../cluster/secret.ts';

/** The value, without the byte-order mark and final line ends that editors add. Never empty. */
export async function readSecret(ref: SecretRef): Promise<string> {
  const unusable = (why: string) =>
    new Failure('refused', {
      name: 'Secret',
      reason: `A secret is to come from ${placeOfSecret(ref)} on ${hostname()}, which ${why}.`,
      remedy: 'Put the secret there, or correct the reference in the cluster file.',
    });
  const text =
    'env' in ref
      ? process.env[ref.env]
      : await readFile(ref.file, 'utf8').catch((error: unknown) => {
          throw unusable(`cannot be read: ${messageOf(error)}`);
        });
  if (text === undefined) throw unusable('is not set');
  const value = text.replace(/^\uFEFF|[\r\n]+$/g, '');
  if (value === '') throw unusable('is empty');
  return value;
}
