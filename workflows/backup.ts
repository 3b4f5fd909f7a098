// A backup into the cluster's store. It takes no claim, and so runs beside any operation.
import { causeAmong } from '../cluster/alerts.ts';
import type { UnattendedInput } from '../cluster/request.ts';
import { assertAuthority, backUp, raiseFor, unfinished } from './runtime/unattended.ts';

export async function backup(input: UnattendedInput): ReturnType<typeof backUp> {
  assertAuthority(input);
  const { cluster } = input;
  const result = await backUp({ cluster }).catch(unfinished);
  if (result.state === 'done') return result;
  const { problems } = result;
  const next = `${problems.at(-1)?.remedy ?? ''} Then run \`slipway backup\`.`.trim();
  await raiseFor({
    cluster,
    event: 'backup-failed',
    title: 'the backup has failed',
    cause: causeAmong(problems),
    next,
  });
  return result;
}
