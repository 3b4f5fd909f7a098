// `status --bundle`.
import { access, constants, lstat, open, rm } from 'node:fs/promises';
import { dirname, resolve } from 'node:path';
import { bugReportOf } from '../client/bug-report.ts';
import { messageOf, refusal } from '../cluster/problem.ts';
import { EXIT } from './exit.ts';
import type { Invocation } from './invocation.ts';
import { statusLines } from './views/status.ts';
import { indented } from './views/text.ts';

const GAPS_SHOWN = 10;

async function assertFree(path: string): Promise<void> {
  if (await lstat(path).catch(() => undefined)) throw new Error('it exists already, and Slipway will not replace it');
  await access(dirname(path), constants.W_OK);
}

async function create(path: string, content: Buffer): Promise<void> {
  const file = await open(path, 'wx', 0o600);
  try {
    await file.writeFile(content);
  } catch (error) {
    await rm(path);
    throw error;
  } finally {
    await file.close();
  }
}

export async function reportBug(call: Invocation, file: string): Promise<number> {
  const path = resolve(file);
  const refuse = (error: unknown) => {
    const remedy = 'Give --bundle a new file in a folder that you may write to.';
    throw refusal('Output', `Cannot write ${path}: ${messageOf(error)}.`, remedy);
  };
  await assertFree(path).catch(refuse);
  const { status, archive, gaps } = await bugReportOf(await call.open(), call.file);
  await create(path, archive).catch(refuse);
  call.output.result('Status', { ...status, bundle: { path, gaps } }, statusLines(status, call.spell, Date.now()));
  call.output.warn(status.warnings);
  const more = gaps.length > GAPS_SHOWN ? [`and ${gaps.length - GAPS_SHOWN} more, listed in its bundle.json`] : [];
  call.output.note([
    `Wrote ${path}. Secrets are removed, but names and addresses are not: look through it before you share it.`,
    ...(gaps.length > 0 ? ['It lacks:', ...indented([...gaps.slice(0, GAPS_SHOWN), ...more])] : []),
  ]);
  return EXIT.done;
}
