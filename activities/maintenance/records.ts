import { z } from 'zod';
import type { Round, Turn } from '../../cluster/maintenance.ts';
import { STATE } from '../../cluster/paths.ts';
import type { Attempt } from '../runtime/attempt.ts';
import { reader, recordFile } from '../state/records.ts';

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

const IF_DAMAGED = 'move the file away; the host may then get another turn';
const readRound = reader(ROUND, roundSchema, IF_DAMAGED);
const readTurn = reader(TURN, turnSchema, IF_DAMAGED);

export async function readMaintenance(at: Attempt): Promise<{ round?: Round; turn?: Turn }> {
  const found = await at.host.read([ROUND, TURN]);
  return { round: readRound(found), turn: readTurn(found) };
}

export function saveRound(at: Attempt, round: Round): Promise<void> {
  return at.change.write([recordFile(ROUND, round)]);
}

/** That of another round counts for nothing. */
export async function turnIn(at: Attempt, round: string): Promise<Turn> {
  const turn = readTurn(await at.host.read([TURN]));
  return turn?.round === round ? turn : { format: 1, round };
}

export const turnFile = (turn: Turn) => recordFile(TURN, turn);

export async function endTurn(at: Attempt, round: string): Promise<void> {
  await at.change.write([turnFile({ ...(await turnIn(at, round)), done: true })]);
}
