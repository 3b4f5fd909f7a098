// What every Etcd must do, real or fake. The tests take one cluster through its life, so they run in order.
import { createHash } from 'node:crypto';
import { buffer } from 'node:stream/consumers';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import type { Etcd } from '../../access/host.ts';

export interface EtcdSubject {
  /** The only member of a new cluster. */
  first: { etcd: Etcd; name: string; peerUrl: string };
  second: {
    name: string;
    peerUrl: string;
    /** Called once it has been added as a learner. */
    start(): Promise<Etcd>;
    kill(): Promise<void>;
  };
  /** Added as a learner and never started. */
  unusedPeerUrl: string;
  stop(): Promise<void>;
}

/** etcd turns down membership changes until its members have been connected for some seconds. */
const eventually = <T>(work: () => Promise<T>) => vi.waitFor(work, { timeout: 60_000, interval: 100 });

export function etcdContract(name: string, start: () => Promise<EtcdSubject>): void {
  describe(`${name} keeps the Etcd contract`, () => {
    let subject: EtcdSubject;
    let first: Etcd;
    let second: Etcd;
    const memberAt = async (url: string) => (await first.members()).find(({ peerUrls }) => peerUrls.includes(url));
    const idAt = async (url: string) => (await memberAt(url))?.id ?? expect.unreachable(`no member at ${url}`);

    beforeAll(async () => {
      subject = await start();
      first = subject.first.etcd;
    });
    afterAll(() => subject.stop());

    test('a lone member is healthy and leads', async () => {
      const status = await first.status();
      expect(status).toEqual({
        id: expect.stringMatching(/^[1-9]\d*$/),
        clusterId: expect.stringMatching(/^[1-9]\d*$/),
        leader: status.id,
        version: expect.stringMatching(/^3\.\d+\.\d+/),
        healthy: true,
        errors: [],
        alarms: [],
        dbBytes: expect.any(Number),
        usedBytes: expect.any(Number),
      });
      const { name, peerUrl } = subject.first;
      expect(await first.members()).toEqual([{ id: status.id, name, peerUrls: [peerUrl], learner: false }]);
    });

    test('compacting, defragmenting and disarming may be repeated, and leave it healthy', async () => {
      for (const act of ['compact', 'compact', 'defragment', 'disarm']) await first[act]('NOSPACE');
      const { healthy, alarms, dbBytes, usedBytes } = await first.status();
      expect({ healthy, alarms }).toEqual({ healthy: true, alarms: [] });
      expect(dbBytes).toBeGreaterThanOrEqual(usedBytes);
      expect(usedBytes).toBeGreaterThan(0);
    });

    test('a snapshot ends with the SHA-256 of the rest', async () => {
      const bytes = await buffer(await first.snapshot());
      expect(bytes.length).toBeGreaterThan(32);
      expect(bytes.subarray(-32)).toEqual(createHash('sha256').update(bytes.subarray(0, -32)).digest());
    });

    test('a learner that has not started has no name and cannot be promoted', async () => {
      await first.addLearner(subject.unusedPeerUrl);
      expect(await memberAt(subject.unusedPeerUrl)).toMatchObject({ name: '', learner: true });
      expect(await first.promote(await idAt(subject.unusedPeerUrl))).toBe(false);
      expect(await first.status()).toMatchObject({ healthy: true });
    });

    test('adding the same learner again changes nothing', async () => {
      const before = await first.members();
      await first.addLearner(subject.unusedPeerUrl);
      expect(await first.members()).toEqual(before);
    });

    test('only one learner is allowed at a time', async () => {
      await expect(first.addLearner(subject.second.peerUrl)).rejects.toMatchObject({
        kind: 'transient',
        message: expect.stringContaining('too many learner members'),
      });
    });

    test('removing a member that is gone, or never was, is no error', async () => {
      const id = await idAt(subject.unusedPeerUrl);
      for (const gone of [id, id, '18446744073709551615']) await first.remove(gone);
      expect(await first.members()).toHaveLength(1);
      await expect(first.promote(id)).rejects.toMatchObject({ kind: 'transient' });
    });

    test("a voter's peer URL cannot be added as a learner", async () => {
      await expect(first.addLearner(subject.first.peerUrl)).rejects.toThrow('Peer URLs already exists');
    });

    test('a started learner is healthy, and answers nothing but its status', async () => {
      await first.addLearner(subject.second.peerUrl);
      second = await subject.second.start();
      const { id: leader, clusterId } = await first.status();
      const id = await idAt(subject.second.peerUrl);
      await eventually(async () =>
        expect(await second.status()).toMatchObject({ id, clusterId, leader, healthy: true }),
      );
      await expect(second.members()).rejects.toMatchObject({ kind: 'transient' });
    });

    test('a learner that has caught up is promoted, and promoting it again is true too', async () => {
      const id = await idAt(subject.second.peerUrl);
      await eventually(async () => expect(await first.promote(id)).toBe(true));
      expect(await first.promote(id)).toBe(true);
      const voter = { id, name: subject.second.name, peerUrls: [subject.second.peerUrl], learner: false };
      await eventually(async () => expect(await second.members()).toContainEqual(voter));
      expect(await second.promote(id)).toBe(true);
    });

    test('only the leader hands over leadership', async () => {
      const [firstId, secondId] = [await idAt(subject.first.peerUrl), await idAt(subject.second.peerUrl)];
      await expect(second.moveLeader(secondId)).rejects.toMatchObject({ kind: 'transient' });
      await first.moveLeader(secondId);
      await eventually(async () => expect(await second.status()).toMatchObject({ leader: secondId, healthy: true }));
      await second.moveLeader(firstId);
      await eventually(async () => expect(await first.status()).toMatchObject({ leader: firstId, healthy: true }));
    });

    test('a dead member fails as transient', async () => {
      await subject.second.kill();
      await expect(second.status()).rejects.toMatchObject({ name: 'Failure', kind: 'transient' });
    });

    test('without a quorum a member is unhealthy and takes no change, but still lists the members', async () => {
      const status = await first.status();
      expect(status.healthy).toBe(false);
      expect(status.errors).not.toEqual([]);
      await eventually(async () => expect((await first.status()).leader).toBeUndefined());
      await expect(first.addLearner(subject.unusedPeerUrl)).rejects.toMatchObject({ kind: 'transient' });
      await expect(first.remove(await idAt(subject.second.peerUrl))).rejects.toMatchObject({ kind: 'transient' });
      expect(await first.members()).toHaveLength(2);
    });
  });
}
