// Recorded histories on disk: histories/NAME.pb.br, each Temporal's own protobuf with its payloads unsealed.
import proto from '@temporalio/proto';
import { mkdir, readdir, readFile, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { brotliCompressSync, brotliDecompressSync, constants } from 'node:zlib';

export const { History } = proto.temporal.api.history.v1;
export const FOLDER = join(import.meta.dirname, 'histories');
const SUFFIX = '.pb.br';

export async function saveHistory(name: string, history): Promise<string> {
  const path = join(FOLDER, name + SUFFIX);
  // Every activity repeats the settings, so a history shrinks a hundredfold.
  const params = { [constants.BROTLI_PARAM_QUALITY]: 9, [constants.BROTLI_PARAM_LGWIN]: 24 };
  await mkdir(dirname(path), { recursive: true });
  await writeFile(path, brotliCompressSync(History.encode(history).finish(), { params }));
  return path;
}

export async function loadHistories() {
  const files = (await readdir(FOLDER, { recursive: true })).filter((file) => file.endsWith(SUFFIX)).sort();
  return Promise.all(
    files.map(async (file) => {
      const bytes = brotliDecompressSync(await readFile(join(FOLDER, file)));
      const history = History.decode(bytes);
      const workflow = history.events[0]?.workflowExecutionStartedEventAttributes?.workflowType?.name;
      return { name: file.slice(0, -SUFFIX.length), workflow, history, bytes };
    }),
  );
}
