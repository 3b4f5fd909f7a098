// A secret reaches a host sealed to a key that the host makes for this one time, so no payload holds it in the clear.
import { oneTimeKey, openWith } from '../../access/crypto/envelope.ts';
import { RUN } from '../../cluster/paths.ts';
import { type Attempt, readFile } from './attempt.ts';

type Purpose = 'authorities' | 'files';

const pathOf = (purpose: Purpose) => `${RUN}/${purpose}.key`;

/** Gives the public half. The private half stays on the host until it is used, or the host reboots. */
export async function offerKey(at: Attempt, purpose: Purpose): Promise<string> {
  const { publicKey, privateKey } = oneTimeKey();
  await at.change.write([{ path: pathOf(purpose), content: privateKey, mode: 0o600 }]);
  return publicKey;
}

export async function openSealed(at: Attempt, purpose: Purpose, sealed: string): Promise<unknown> {
  const privateKey = await readFile(at, pathOf(purpose));
  if (privateKey === undefined) throw new Error('The one-time key is gone; the host may have rebooted.');
  // First, because a host that has what was sealed is never asked again, and would keep the key.
  await at.change.remove([pathOf(purpose)]);
  return JSON.parse(openWith(privateKey, sealed));
}
