import { z } from 'zod';
import type { FileToWrite } from '../../access/host.ts';
import type { Round, Turn } from '../../cluster/maintenance.ts';
import { STATE } from '../../cluster/paths.ts';
import { refusal } from '../../cluster/problem.ts';
import { type Attempt, readFile } from '../attempt.ts';

export const MAINTENANCE = `${STATE}/maintenance`;
const ROUND = `${MAINTENANCE}/round.json`;
const TURN = `${MAINTENANCE}/turn.json`;

/** It is part of a path. */
const id = z.string().regex(/^[\w-]+$/);
const format = z.literal(1);

const roundSchema: z.ZodType<Round> = z.looseObject({
  format,
  id,
  task: z.string(),
  operation: z.string(),
  epoch: z.int(),
  ended: z.boolean(),
});

const turnSchema: z.ZodType<Turn> = z.looseObject({
  format,
  round: id,
  run: z.int().optional(),
  leavesBoot: z.string().optional(),
  done: z.boolean().optional(),
});

async function readRecord<T>(at: Attempt, path: string, schema: z.ZodType<T>): Promise<T | undefined> {
  const text = await readFile(at, path);
  try {
    return text === undefined ? undefined : schema.parse(JSON.parse(text));
  } catch {
    throw refusal(
      'Record',
      `${path} is damaged, or was written by a newer release of Slipway.`,
      'If its "format" is above 1, upgrade Slipway. Otherwise move the file away; the host may then get another turn.',
    );
  }
}

function fileOf(path: string, record: Round | Turn): FileToWrite {
  return { path, content: `${JSON.stringify(record, undefined, 2)}\n`, mode: 0o600 };
}

export async function readMaintenance(at: Attempt): Promise<{ round?: Round; turn?: Turn }> {
  const [round, turn] = await Promise.all([readRecord(at, ROUND, roundSchema), readRecord(at, TURN, turnSchema)]);
  return { round, turn };
}

export function saveRound(at: Attempt, round: Round): Promise<void> {
  return at.change.write([fileOf(ROUND, round)]);
}

/** That of another round counts for nothing. */
export async function turnIn(at: Attempt, round: string): Promise<Turn> {
  const turn = await readRecord(at, TURN, turnSchema);
  return turn?.round === round ? turn : { format: 1, round };
}

export const turnFile = (turn: Turn) => fileOf(TURN, turn);

export async function endTurn(at: Attempt, round: string): Promise<void> {
  await at.change.write([turnFile({ ...(await turnIn(at, round)), done: true })]);
}
