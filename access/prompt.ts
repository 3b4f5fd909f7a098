// A process has one terminal, so whoever owns it says here how to ask for a secret. Without that, nothing asks.

/** Resolves to what was typed, or to nothing if the question was declined. */
export type Ask = (question: string) => Promise<string>;

let ask: Ask | undefined;
let turn: Promise<unknown> = Promise.resolve();

export function askWith(given: Ask | undefined): void {
  ask = given;
}

export function canAsk(): boolean {
  return ask !== undefined;
}

/** Questions are put one at a time. */
export function askSecret(question: string): Promise<string> {
  const answer = turn.then(() => ask?.(question) ?? '');
  turn = answer.catch(() => undefined);
  return answer;
}

/** As ssh and sudo allow. */
export const TRIES = 3;
