import { setTimeout as sleep } from 'node:timers/promises';
import { Failure } from '../../cluster/problem.ts';
import { closedAlready } from '../host/exec.ts';
import { SshConnection } from './connection.ts';
import type { Login } from './login.ts';

const RETRY_MS = 250;

/** Connects on first use, and again on the first use after the connection was lost or closed for being idle. */
export class ReconnectingSsh {
  readonly #closing = new AbortController();
  #current?: SshConnection;
  #connecting?: Promise<SshConnection>;
  #refused?: { failure: Failure; until: number };
  #callers = 0;
  #missed = false;

  /** For `refusalMs` after a refused login, callers get that refusal and the server sees no new attempt. */
  constructor(
    private readonly address: string,
    private readonly logIn: (signal: AbortSignal) => Promise<Login>,
    private readonly options: { idleSeconds: number; refusalMs?: number },
  ) {}

  async use<T>(work: (connection: SshConnection) => Promise<T> | T): Promise<T> {
    this.#callers++;
    try {
      return await work(await this.#connection());
    } finally {
      this.#callers--;
    }
  }

  /** True if it now holds no connection. One that is in use is left alone. */
  hangUpIfIdle(): boolean {
    if (this.#callers > 0 || this.#current?.busy) return false;
    this.#current?.close('it was idle');
    return true;
  }

  close(): void {
    this.#closing.abort(closedAlready(this.address));
    this.#current?.close('Slipway is shutting down');
    // A login that waits at a prompt must not hold up the end.
    void this.#connecting?.then(
      (connection) => connection.close('Slipway is shutting down'),
      () => undefined,
    );
  }

  async #connection(): Promise<SshConnection> {
    const { signal } = this.#closing;
    if (signal.aborted) throw closedAlready(this.address);
    if (this.#current && !this.#current.lost) return this.#current;
    if (this.#refused && Date.now() < this.#refused.until) throw this.#refused.failure;
    // Callers share one attempt and its failure, since sshd penalises a burst of logins.
    return (this.#connecting ??= this.#logIn(signal)
      .then((login) => (this.#current = new SshConnection(this.address, login, this.options.idleSeconds)))
      .catch((failure: unknown) => {
        if (failure instanceof Failure && failure.kind === 'refused')
          this.#refused = { failure, until: Date.now() + (this.options.refusalMs ?? 0) };
        throw failure;
      })
      .finally(() => (this.#connecting = undefined)));
  }

  /** One missed login is tried again. A server that has missed the last one too gets one try at a time. */
  async #logIn(signal: AbortSignal): Promise<Login> {
    try {
      const login = await this.logIn(signal);
      this.#missed = false;
      return login;
    } catch (error) {
      const missed = error instanceof Failure && error.problems[0]?.name === 'SshUnreachable';
      if (!missed || this.#missed || signal.aborted) throw error;
      this.#missed = true;
      await sleep(RETRY_MS);
      return this.#logIn(signal);
    }
  }
}
