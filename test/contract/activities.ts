// What the activities must do through Temporal, whichever way their host is reached.
import { describe, expect, test, vi } from 'vitest';
import { CLAIM } from '../../cluster/paths.ts';

export interface Transport {
  /** One attempt, as an operation with this epoch makes it. Gives `{value, changed}` or `{kind, problems}`. */
  attempt(epoch: number, name: string, ...args: unknown[]): Promise<Record<string, never>>;
  /** Cancels the attempts that are under way. */
  cancel(): Promise<void>;
  /** Runs a script on the host, without Slipway. */
  sh(script: string): Promise<string>;
}

const claimOf = (epoch: number) => ({
  format: 1,
  epoch,
  operation: 'op',
  server: 's',
  actor: 'a',
  since: 1,
  released: false,
});

/** Each test starts on a host at `address` with no state. `site` is that of a cluster which lists it. */
export function activityContract(
  name: string,
  { attempt, cancel, sh }: Transport,
  address: string,
  site: object,
): void {
  const node = { address, name: 'n1', role: 'worker', criSocket: 'unix:///run/cri.sock' };
  const hook = (epoch: number, run: string, timeoutSeconds = 600) =>
    attempt(epoch, 'runHook', site, node, 'before', { run, timeoutSeconds });

  describe(`the activities keep their contract ${name}`, () => {
    test('a look at the host needs no claim, and changes nothing', async () => {
      const { value } = await attempt(0, 'observe', site);
      expect(value).toMatchObject({ epoch: 0, etcdData: false, facts: { hostname: (await sh('uname -n')).trim() } });
      expect(await attempt(0, 'claim', claimOf(1), null)).toMatchObject({
        problems: [{ reason: expect.stringContaining('without a claim') }],
      });
      expect(await sh('ls /var/lib')).not.toContain('slipway');
    });

    test('a claim is written for root alone, and shuts out an earlier epoch', async () => {
      expect((await attempt(2, 'claim', claimOf(2), null)).value).toEqual({ claim: claimOf(2), epoch: 2 });
      expect(await sh(`stat -c '%U %a' ${CLAIM}`)).toBe('root 600\n');
      expect(await attempt(1, 'release')).toMatchObject({
        kind: 'held',
        problems: [{ name: 'Fenced', host: address }],
      });
      expect(JSON.parse(await sh(`cat ${CLAIM}`))).toEqual(claimOf(2));
    });

    test('a refusal arrives with its kind, its host and its remedy', async () => {
      await sh(`mkdir /var/lib/slipway; echo nonsense >${CLAIM}`);
      const problem = { name: 'Record', host: address, remedy: expect.stringContaining('move the file away') };
      expect(await attempt(0, 'readBookkeeping')).toMatchObject({ kind: 'refused', problems: [problem] });
    });

    test('the CAs are made once, and no key is in the reply', async () => {
      await attempt(1, 'enroll', site, node, { id: 'id', name: 'contract' });
      const [first, second] = [
        await attempt(1, 'createAuthorities', site),
        await attempt(1, 'createAuthorities', site),
      ];
      expect(first.value).toBe(await sh('cat /etc/kubernetes/pki/ca.crt'));
      expect(first.changed).toContain('/etc/kubernetes/pki/ca.key');
      expect(JSON.stringify(first)).not.toContain('PRIVATE KEY');
      expect(second).toEqual({ value: first.value, changed: [] });
    });

    test("a hook runs as root, and a failing one's output is kept for root alone", async () => {
      const { kind, problems } = await hook(1, 'echo "I am $(id -un)"; exit 3', 1);
      expect([kind, problems[0].output]).toEqual(['not-ready', ['I am root']]);
      expect(await sh('cd /var/log/slipway; stat -c %a *; cat *')).toBe('600\nI am root\n');
    });

    test('a cancellation ends a wait', async () => {
      const waiting = hook(1, 'touch /var/lib/slipway/waiting; false');
      await vi.waitFor(() => sh('test -e /var/lib/slipway/waiting'), { timeout: 60_000 });
      await cancel();
      expect(await waiting).toEqual({ kind: 'cancelled' });
    });
  });
}
