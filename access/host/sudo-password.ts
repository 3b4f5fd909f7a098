// A sudo password that hosts share. Wrong guesses lock accounts, often in a directory that every host asks, so a new
// password is tried on one host before any other gets it.
import { type Failure, refusal } from '../../cluster/problem.ts';
import { placeOfSecret, type SecretRef } from '../../cluster/secret.ts';
import { askSecret, TRIES } from '../prompt.ts';
import { readSecret } from '../secret.ts';

/** Resolves to whether the host's sudo took it. */
export type Trial = (password: string) => Promise<boolean>;

const EVERY_HOST = '';
/** For this long a rejected password is not sent again. */
const PAUSE_MS = 60_000;
export const SUDO_PASSWORD_REMEDY =
  'Set ssh.sudoPassword to {env: NAME} or {file: PATH}, for all hosts or for this one.';

export class SudoPassword {
  #proven?: string;
  #turn: Promise<unknown> = Promise.resolve();
  /** `password` is absent once the operator has been asked in vain. */
  readonly #rejected = new Map<string, { password?: string; by: string; until: number }>();

  constructor(
    private readonly user: string,
    private readonly ref: SecretRef | undefined,
  ) {}

  /** A password that this host has just accepted. */
  async acceptedBy(host: string, trial: Trial): Promise<string> {
    const turn = this.#turn.then(() => this.#prove(host, trial));
    this.#turn = turn.catch(() => undefined);
    const { password, tried } = await turn;
    if (tried) return password;
    this.#refuseIfRejected(host, host, password);
    if (await trial(password)) return password;
    this.#rejected.set(host, { password, by: host, until: Date.now() + PAUSE_MS });
    throw this.#failure(host, host);
  }

  async #prove(host: string, trial: Trial): Promise<{ password: string; tried: boolean }> {
    const given = this.ref && (await readSecret(this.ref));
    if (this.#proven !== undefined && (given ?? this.#proven) === this.#proven)
      return { password: this.#proven, tried: false };
    this.#refuseIfRejected(EVERY_HOST, host, given);
    for (let tries = 0; tries < (this.ref ? 1 : TRIES); tries++) {
      const password = given ?? (await askSecret(`${tries > 0 ? 'Try again. ' : ''}sudo password of ${this.user}`));
      if (password === '') break;
      // sudo reads one line, and the rest would go to the command.
      if (/[\r\n\0]/.test(password)) throw this.#failure(host, host, 'cannot take a password of several lines');
      if (!(await trial(password))) continue;
      this.#proven = password;
      return { password, tried: true };
    }
    this.#rejected.set(EVERY_HOST, { password: given, by: host, until: this.ref ? Date.now() + PAUSE_MS : Infinity });
    throw this.#failure(host, host);
  }

  #refuseIfRejected(scope: string, host: string, password: string | undefined): void {
    const earlier = this.#rejected.get(scope);
    if (earlier && earlier.password === password && Date.now() < earlier.until) throw this.#failure(host, earlier.by);
  }

  #failure(host: string, by: string, what = `did not accept the password of ${this.user}`): Failure {
    const source = this.ref ? `from ${placeOfSecret(this.ref)}` : 'from the prompt';
    const spared = by === host ? '' : ` It was not tried on ${host}, so as not to lock the account.`;
    const reason = `sudo on ${by} ${what} ${source}.${spared}`;
    return refusal('SudoPassword', reason, SUDO_PASSWORD_REMEDY, host);
  }
}
