// sudo looks up the host's own name before it runs anything. With a silent DNS, every command then takes half a minute.
import { setTimeout as sleep } from 'node:timers/promises';
import { refusal } from '../../cluster/problem.ts';
import type { Transport } from '../transport.ts';
import { ENVIRONMENT } from './sudo.ts';

const SUSPECT_AFTER_MS = 4000;
const STALLED = 'stalled-name:';

const LOOK_UP = `${ENVIRONMENT}; [ "$(id -u)" != 0 ] || exit 0
name=$(uname -n); timeout 3 getent ahosts "$name" >/dev/null; [ $? != 124 ] || echo "${STALLED}$name"`;

/** The result of the first work as root, unless that is slow and the look-up is seen to hang. */
export async function unlessSudoStalls<T>(transport: Transport, work: Promise<T>): Promise<T> {
  const { address } = transport;
  const over = new AbortController();
  async function suspect(): Promise<T> {
    await sleep(SUSPECT_AFTER_MS, undefined, { signal: over.signal });
    const said = (await transport.exec(LOOK_UP).catch(() => undefined))?.stdout.toString() ?? '';
    const name = new RegExp(`${STALLED}([\\w.-]+)$`, 'm').exec(said)?.[1];
    if (name === undefined) return work;
    throw refusal(
      'SudoSlow',
      `sudo on ${address} hangs while it looks up the host's own name, ${name}: that is not in /etc/hosts, and DNS does not answer.`,
      `On the host, run \`echo '${address} ${name}' | sudo tee -a /etc/hosts\`.`,
      address,
    );
  }
  return Promise.race([work, suspect()]).finally(() => over.abort());
}
