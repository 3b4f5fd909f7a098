// `status --bundle`.
import { bugReportOf } from '../client/bug-report.ts';
import { firstLines } from '../cluster/lists.ts';
import { EXIT } from './exit.ts';
import type { Invocation } from './invocation.ts';
import { assertFree, save } from './save.ts';
import { statusLines } from './views/status.ts';
import { indented } from './views/text.ts';

const GAPS_SHOWN = 10;

export async function reportBug(call: Invocation, file: string): Promise<number> {
  await assertFree(file, '--bundle');
  const { status, archive, gaps } = await bugReportOf(await call.open(), call.file);
  const path = await save(file, archive, { mode: 0o600, flag: '--bundle' });
  call.output.result('Status', { ...status, bundle: { path, gaps } }, statusLines(status, call.spell, Date.now()));
  call.output.warn(status.warnings);
  call.output.note([
    `Wrote ${path}. Secrets are removed, but names and addresses are not: look through it before you share it.`,
    ...(gaps.length > 0 ? ['It lacks:', ...indented(firstLines(gaps, GAPS_SHOWN, ', listed in its bundle.json'))] : []),
  ]);
  return EXIT.done;
}
