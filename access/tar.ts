import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { pack } from 'tar-stream';

export interface Member {
  name: string;
  content: Buffer | { size: number; open(): Readable };
}

/** The same members always give the same bytes. */
export function tarOf(members: Member[]): Readable {
  const archive = pack();
  async function fill(): Promise<void> {
    for (const { name, content } of members) {
      const [size, source] = Buffer.isBuffer(content)
        ? [content.length, Readable.from([content])]
        : [content.size, content.open()];
      await pipeline(source, archive.entry({ name, size, mode: 0o644, mtime: new Date(0) }));
    }
    archive.finalize();
  }
  fill().catch((error: unknown) => archive.destroy(error instanceof Error ? error : undefined));
  return Readable.from(archive, { objectMode: false });
}
