// A bundle is a plain tar file: `bundle.json` lists the parts, and each part follows under its SHA-256.
import { createHash, randomUUID } from 'node:crypto';
import { createWriteStream } from 'node:fs';
import { type FileHandle, open, rename, rm, writeFile } from 'node:fs/promises';
import { basename } from 'node:path';
import type { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { z } from 'zod';
import { Failure, messageOf, refusal } from '../../cluster/problem.ts';
import type { Content } from '../host.ts';
import { tarOf } from '../tar.ts';
import { contentAt } from './cache.ts';

const INDEX = 'bundle.json';
const BLOCK = 512;
const MAX_INDEX_BYTES = 16 * 2 ** 20;
/** What a tar header can say in its eleven octal digits. */
const MAX_PART_BYTES = 8 ** 11 - 1;
const AGAIN = 'Copy it again, and compare it with its .sha256 file. Or make a new one with `slipway artifacts bundle`.';

const partSchema = z.object({
  kind: z.enum(['binary', 'image']),
  /** A program, or an image's full reference. */
  name: z.string(),
  /** Of a program. */
  version: z.string().optional(),
  arch: z.string(),
  sha256: z.string().regex(/^[\da-f]{64}$/),
  size: z.int().min(0),
});
const indexSchema = z.object({ format: z.literal(1), parts: z.array(partSchema) });

export type Part = z.output<typeof partSchema>;
type PartName = Omit<Part, 'sha256' | 'size'>;

export const titleOf = ({ name, version, arch }: PartName) => `${name}${version ? ` ${version}` : ''} for ${arch}`;

const padded = (size: number) => Math.ceil(size / BLOCK) * BLOCK;
const distinct = <P extends Part>(parts: P[]) => [...new Map(parts.map((part) => [part.sha256, part])).values()];

/** The file appears only once it is whole, with FILE.sha256 beside it. Resolves to that checksum. */
export async function writeBundle(path: string, parts: (Part & { open: () => Readable })[]): Promise<string> {
  const large = parts.find(({ size }) => size > MAX_PART_BYTES);
  if (large)
    throw refusal('Bundle', `${titleOf(large)} is larger than the limit of 8 GiB.`, 'Serve it from a registry.');
  const index = Buffer.from(JSON.stringify(indexSchema.parse({ format: 1, parts }), null, 2));
  const members = distinct(parts).map((part) => ({ name: `sha256/${part.sha256}`, content: part }));
  const draft = `${path}.${randomUUID()}.partial`;
  const hash = createHash('sha256');
  async function* hashed(chunks: AsyncIterable<Buffer>) {
    for await (const chunk of chunks) {
      hash.update(chunk);
      yield chunk;
    }
  }
  try {
    await pipeline(
      tarOf([{ name: INDEX, content: index }, ...members]),
      hashed,
      createWriteStream(draft, { flush: true }),
    );
    await rename(draft, path);
    const sha256 = hash.digest('hex');
    await writeFile(`${path}.sha256`, `${sha256}  ${basename(path)}\n`);
    return sha256;
  } catch (error) {
    throw refusal('Bundle', `Cannot write ${path}: ${messageOf(error)}`, 'Choose a folder that exists and has room.');
  } finally {
    await rm(draft, { force: true });
  }
}

/** The index, and where the first part's header is. */
async function readIndex(path: string, file: FileHandle): Promise<{ parts: Part[]; end: number }> {
  const read = async (position: number, size: number) =>
    (await file.read(Buffer.alloc(size), 0, size, position)).buffer;
  const header = (await read(0, BLOCK)).toString('latin1');
  const size = parseInt(header.slice(124, 136), 8);
  if (!header.startsWith(`${INDEX}\0`) || !(size <= MAX_INDEX_BYTES)) {
    throw refusal(
      'Bundle',
      `${path} is not a bundle.`,
      'Give the file as `slipway artifacts bundle` wrote it, not compressed.',
    );
  }
  const json: unknown = JSON.parse((await read(BLOCK, size)).toString());
  if (z.object({ format: z.int().min(2) }).safeParse(json).success) {
    throw refusal(
      'Bundle',
      `${path} was written by a newer Slipway.`,
      'Upgrade Slipway, or make the bundle with this release.',
    );
  }
  const index = indexSchema.safeParse(json);
  if (!index.success) throw new Error('its list of parts is damaged');
  return { parts: index.data.parts, end: BLOCK + padded(size) };
}

interface Bundle {
  /** Throws if there is none. Without a version, any will do. */
  find(wanted: PartName): Part;
  /** Throws unless the part matches its checksum. */
  open(part: Part): Promise<Content>;
}

/** Reads only the index. Parts are read in place, so nothing is unpacked on this machine. */
export async function openBundle(path: string): Promise<Bundle> {
  let file: FileHandle | undefined;
  try {
    file = await open(path);
    const { parts, end } = await readIndex(path, file);
    const starts = new Map<string, number>();
    let position = end;
    for (const { sha256, size } of distinct(parts)) {
      starts.set(sha256, position + BLOCK);
      position += BLOCK + padded(size);
    }
    const { size } = await file.stat();
    if (size < position)
      throw refusal('Bundle', `${path} is cut off: it has ${size} of at least ${position} bytes.`, AGAIN);
    return {
      find(wanted) {
        const { kind, name, arch, version } = wanted;
        const same = parts.filter((each) => each.kind === kind && each.name === name && each.arch === arch);
        const part = same.find((each) => each.version === (version ?? each.version));
        if (part) return part;
        const remedy = 'Run `slipway artifacts bundle` with this file. Give --arch, and --from for an upgrade.';
        throw refusal('Bundle', `The bundle ${path} lacks ${titleOf(wanted)}.`, remedy);
      },
      async open(part) {
        const content = await contentAt(path, { start: starts.get(part.sha256) ?? 0, size: part.size });
        if (content.sha256 === part.sha256) return content;
        throw refusal('Bundle', `The bundle ${path} is damaged: ${titleOf(part)} does not match its checksum.`, AGAIN);
      },
    };
  } catch (error) {
    if (error instanceof Failure) throw error;
    throw refusal('Bundle', `Cannot read the bundle ${path}: ${messageOf(error)}`, `Check artifacts.bundle. ${AGAIN}`);
  } finally {
    await file?.close();
  }
}
