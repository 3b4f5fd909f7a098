// Reads a cluster file, and the layers, patches, addons and files that it names, from disk.
import { closeSync, existsSync, openSync, readdirSync, readSync, statSync } from 'node:fs';
import { homedir } from 'node:os';
import { messageOf } from '../cluster/problem.ts';
import type { SecretRef } from '../cluster/secret.ts';
import type { Cluster } from '../cluster/spec.ts';
import { readAddon } from './addon-files.ts';
import { type Diagnostic, InvalidFile, Place, Report } from './diagnostic.ts';
import { isFleet } from './documents.ts';
import { LIMITS } from './limits.ts';
import { type ParsedFile, parseFile, type ParseOptions } from './parse.ts';
import { readYaml, type Tree } from './yaml.ts';

export { formatDiagnostic, InvalidFile, type Diagnostic } from './diagnostic.ts';
export type { ParsedFile, ParseOptions };

/** A file with all that `apply` needs. Rejects with `InvalidFile`, which lists every error. */
export async function loadCluster(
  path: string,
  options: ParseOptions = {},
): Promise<{ cluster: Cluster; warnings: Diagnostic[]; layers?: string[] }> {
  const { cluster, warnings, layers } = await load(path, { ...options, needsCluster: true });
  if (!cluster) throw new Error(`${path} was accepted without a Cluster document`);
  return { cluster, warnings, layers };
}

/** As `loadCluster`, but a plain kubeadm file will do. */
export function loadFile(path: string, options: ParseOptions = {}): Promise<ParsedFile> {
  return load(path, options);
}

function load(file: string, options: ParseOptions & { needsCluster?: boolean }): Promise<ParsedFile> {
  return new Promise((resolve) => {
    const report = new Report();
    const text = readText(file, new Place(report, file));
    if (text === undefined) throw new InvalidFile(report.errors);
    resolve(parseFile(text, { file, home: homedir(), listFiles, readText, readAddon, peekSecret }, options));
  });
}

function listFiles(directory: string, place: Place): string[] {
  try {
    return readdirSync(directory, { withFileTypes: true }).flatMap((entry) =>
      entry.isDirectory() ? [] : [entry.name],
    );
  } catch (error) {
    place.error(
      `The folder cannot be read: ${messageOf(error)}.`,
      'Keep the patches on this machine. A relative path starts at the file that has it.',
    );
    return [];
  }
}

export function readText(path: string, place: Place): string | undefined {
  let bytes: Buffer;
  try {
    bytes = readUpTo(path, LIMITS.fileBytes + 1);
  } catch (error) {
    place.error(
      `The file cannot be read: ${messageOf(error)}.`,
      `Check its path and permissions.${place.field === '' ? ' `slipway init` writes a new cluster file.' : ''}`,
    );
    return undefined;
  }
  if (bytes.length > LIMITS.fileBytes) {
    place.error(
      `The file is larger than the limit of ${LIMITS.fileBytes / 2 ** 20} MiB.`,
      'Put what hosts share in a pool.',
    );
    return undefined;
  }
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes);
  } catch {
    place.error('The file is not UTF-8 text.', 'Save it as UTF-8.');
    return undefined;
  }
}

function peekSecret(secret: SecretRef): string | undefined {
  return 'env' in secret ? process.env[secret.env] : readText(secret.file, new Place(new Report(), secret.file));
}

/** A pipe has no size to check beforehand. */
function readUpTo(path: string, limit: number): Buffer {
  const buffer = Buffer.alloc(limit);
  const descriptor = openSync(path, 'r');
  try {
    let [length, read] = [0, 0];
    do length += read = readSync(descriptor, buffer, length, limit - length, null);
    while (read > 0 && length < limit);
    return buffer.subarray(0, length);
  } finally {
    closeSync(descriptor);
  }
}

export function treesIn(path: string, place: Place): Tree[] {
  const text = readText(path, place);
  return (text === undefined ? undefined : readYaml(text, place)) ?? [];
}

/** A pipe can be read only once, so it is taken for a cluster's file. */
export function isFleetFile(path: string): boolean {
  if (!existsSync(path) || !statSync(path).isFile()) return false;
  const place = new Place(new Report(), path);
  // A cluster's file may take long to parse.
  return /\bfleet\b/i.test(readText(path, place) ?? '') && treesIn(path, place).some(isFleet);
}
