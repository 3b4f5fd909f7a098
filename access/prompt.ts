// A process has one terminal, so whoever owns it says here how to ask. Without that, nothing asks.

/** Resolves to what was typed, or to nothing if the question was declined. */
export type Ask = (question: string) => Promise<string>;

export type Consent = (lines: string[], question: string) => Promise<boolean>;

let ask: Ask | undefined;
let consent: Consent | undefined;
let turn: Promise<unknown> = Promise.resolve();

export function askWith(secrets: Ask | undefined, consents?: Consent): void {
  [ask, consent] = [secrets, consents];
}

export function canAsk(): boolean {
  return ask !== undefined;
}

export function canAskConsent(): boolean {
  return consent !== undefined;
}

/** Questions are put one at a time. */
function inTurn<T>(question: () => Promise<T> | T): Promise<T> {
  const answer = turn.then(question);
  turn = answer.catch(() => undefined);
  return answer;
}

export const askSecret = (question: string): Promise<string> => inTurn(() => ask?.(question) ?? '');
export const askConsent: Consent = (lines, question) => inTurn(() => consent?.(lines, question) ?? false);

/** As ssh and sudo allow. */
export const TRIES = 3;
