// Asking a person about host keys that nothing knows. Hosts that are met together make one question.
import { setTimeout as sleep } from 'node:timers/promises';
import { askConsent, canAskConsent } from '../prompt.ts';
import type { HostKey } from './known-hosts.ts';

/** The question waits until no further host has shown its key for this long. */
const GATHER_MS = 700;

const lineOf = (address: string, { type, fingerprint }: HostKey) => `  ${address}  ${type}  ${fingerprint}`;

export class UnknownKeys {
  /** By line, so that no key is asked about twice. */
  readonly #answers = new Map<string, Promise<boolean>>();
  #gathering?: { lines: string[]; answer: Promise<boolean> };

  accepts(address: string, key: HostKey): Promise<boolean> {
    if (!canAskConsent()) return Promise.resolve(false);
    const line = lineOf(address, key);
    const earlier = this.#answers.get(line);
    if (earlier) return earlier;
    const lines: string[] = [];
    const group = (this.#gathering ??= { lines, answer: this.#ask(lines) });
    group.lines.push(line);
    this.#answers.set(line, group.answer);
    return group.answer;
  }

  async #ask(lines: string[]): Promise<boolean> {
    let seen;
    do {
      seen = lines.length;
      await sleep(GATHER_MS);
    } while (seen < lines.length);
    this.#gathering = undefined;
    const compare = "Compare them with `ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key.pub` on each host's console.";
    return askConsent(['These SSH host keys are not known:', ...lines.sort(), compare], 'Trust them?');
  }
}
