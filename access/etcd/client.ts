// One etcd member, through its gRPC API. These calls and fields are the same from 3.5 to 3.7.
import { createHash } from 'node:crypto';
import { Readable } from 'node:stream';
import { z } from 'zod';
import { ETCD_ALARMS, type EtcdMember } from '../../cluster/etcd.ts';
import { hostPort, splitHostPort } from '../../cluster/net.ts';
import { Failure, messageOf } from '../../cluster/problem.ts';
import type { Credentials, Etcd } from '../host.ts';
import { GrpcFailure, grpcOver } from '../net/grpc.ts';
import { type Peer, tunnelTo } from '../net/tunnel.ts';
import type { Dial } from '../transport.ts';

const MESSAGES = `
  message Header { uint64 clusterId = 1; uint64 id = 2; int64 revision = 3; }
  message StatusRequest {}
  message StatusResponse {
    Header header = 1; string version = 2; int64 dbBytes = 3; uint64 leader = 4; repeated string errors = 8;
    int64 usedBytes = 9; bool learner = 10;
  }
  message RangeRequest { string key = 1; string rangeEnd = 2; int64 limit = 3; }
  message KeyValue { bytes value = 5; }
  message RangeResponse { repeated KeyValue kvs = 2; }

  message Member { uint64 id = 1; string name = 2; repeated string peerUrls = 3; bool learner = 5; }
  message MemberListRequest { bool linearizable = 1; }
  message MemberListResponse { repeated Member members = 2; }
  message MemberAddRequest { repeated string peerUrls = 1; bool learner = 2; }
  message MemberAddResponse {}
  message MemberPromoteRequest { uint64 id = 1; }
  message MemberPromoteResponse {}
  message MemberUpdateRequest { uint64 id = 1; repeated string peerUrls = 2; }
  message MemberUpdateResponse {}
  message MemberRemoveRequest { uint64 id = 1; }
  message MemberRemoveResponse {}
  message MoveLeaderRequest { uint64 id = 1; }
  message MoveLeaderResponse {}

  message CompactRequest { int64 revision = 1; bool physical = 2; }
  message CompactResponse {}
  message DefragmentRequest {}
  message DefragmentResponse {}
  message Alarm { uint64 id = 1; int32 alarm = 2; }
  message AlarmRequest { int32 action = 1; uint64 id = 2; int32 alarm = 3; }
  message AlarmResponse { repeated Alarm alarms = 2; }

  message SnapshotRequest {}
  message SnapshotResponse { bytes blob = 3; }
`;

// Several errors share a status code, so etcd's own client tells them apart by their words too.
const ALREADY_A_VOTER = 'etcdserver: can only promote a learner member';
const NOT_CAUGHT_UP = 'etcdserver: can only promote a learner member which is in sync with leader';
const NO_SUCH_MEMBER = 'etcdserver: member not found';
const COMPACTED = 'etcdserver: mvcc: required revision has been compacted';

const DEACTIVATE = 2;
const ALARM_NUMBERS = { NOSPACE: 1, CORRUPT: 2 };

const READ_MS = 3_000;
/** For a diagnosis, which must tell a slow member from one that is down. */
const [SLOW_MS, PATIENT_MS] = [2_000, 10_000];
/** Longer than the 7 s after which etcd gives up on a proposal, so that it gets to say why. */
const CHANGE_MS = 8_000;
const REWRITE_MS = 15 * 60_000;
const SNAPSHOT_SILENCE_MS = 60_000;
const DIGEST_BYTES = 32;

const nothing = z.object({});
const statusReply = z.object({
  header: z.object({ clusterId: z.string(), id: z.string(), revision: z.string() }),
  version: z.string(),
  dbBytes: z.coerce.number(),
  usedBytes: z.coerce.number(),
  leader: z.string(),
  errors: z.array(z.string()),
  learner: z.boolean(),
});
const membersReply = z.object({
  members: z.array(z.object({ id: z.string(), name: z.string(), peerUrls: z.array(z.string()), learner: z.boolean() })),
});
const alarmsReply = z.object({ alarms: z.array(z.object({ id: z.string(), alarm: z.number() })) });
const rangeReply = z.object({ kvs: z.array(z.object({ value: z.instanceof(Uint8Array).catch(Uint8Array.of()) })) });
const snapshotReply = z.object({ blob: z.instanceof(Uint8Array) });

const said = (error: unknown, words: string) => error instanceof GrpcFailure && error.words === words;

/** A member is named by its client URL. An address alone stands for TLS on etcd's usual port. */
export function etcdTarget(member: string): { host: string; port: number; tls: boolean } {
  const { host, port = 2379 } = splitHostPort(member.replace(/^https?:\/\//, ''));
  return { host, port, tls: !member.startsWith('http://') };
}

export function etcdOver(dial: Dial, address: string, credentials: Credentials): Etcd & { close(): void } {
  const { host, port, tls } = etcdTarget(address);
  const peer: Peer = {
    name: 'Etcd',
    title: `etcd at ${address}`,
    remedy:
      'Check that the members are running and reach each other. Their logs are in /var/log/pods/kube-system_etcd-*.',
  };
  const tunnel = tunnelTo(peer, dial, tls ? { address: host, credentials, protocol: 'h2' } : undefined);
  const api = {
    origin: `${tls ? 'https' : 'http'}://${hostPort(host, port)}`,
    package: 'etcdserverpb',
    messages: MESSAGES,
  };
  const grpc = grpcOver(peer, tunnel, api);
  /** Makes a member that has no leader say so at once. */
  const metadata = { hasleader: 'true' };
  const change = (method: string, request: Record<string, unknown>, timeoutMs = CHANGE_MS) =>
    grpc.call({ method, request, timeoutMs, metadata }, nothing);
  const ownStatus = (timeoutMs = READ_MS) => grpc.call({ method: 'Maintenance/Status', timeoutMs }, statusReply);

  /** As the quorum has it. Without a quorum, as this member last knew it: a repair has to start from something. */
  async function members(): Promise<EtcdMember[]> {
    const list = { method: 'Cluster/MemberList', timeoutMs: READ_MS };
    const own = await grpc.call(list, membersReply);
    const agreed = grpc.call({ ...list, request: { linearizable: true }, metadata }, membersReply);
    return (await agreed.catch(() => own)).members;
  }

  async function* snapshot(): AsyncGenerator<Uint8Array, void> {
    const call = { method: 'Maintenance/Snapshot', timeoutMs: SNAPSHOT_SILENCE_MS };
    const hash = createHash('sha256');
    let tail = Buffer.alloc(0);
    for await (const { blob } of grpc.stream(call, snapshotReply)) {
      const bytes = Buffer.concat([tail, blob]);
      hash.update(bytes.subarray(0, -DIGEST_BYTES));
      tail = bytes.subarray(-DIGEST_BYTES);
      yield blob;
    }
    if (!hash.digest().equals(tail)) {
      const reason = `The snapshot from ${peer.title} does not match its checksum.`;
      throw new Failure('transient', {
        name: 'EtcdSnapshot',
        reason,
        remedy: 'Take it again, or from another member.',
      });
    }
  }

  return {
    members,

    async status(patient = false) {
      const timeoutMs = patient ? PATIENT_MS : READ_MS;
      const { header, leader, errors: reported, learner, ...rest } = await ownStatus(timeoutMs);
      const began = performance.now();
      const alarms = ETCD_ALARMS.filter((alarm) => reported.some((words) => words.includes(alarm)));
      const errors = reported.filter((words) => !alarms.some((alarm) => words.includes(alarm)));
      const led = leader !== '0';
      // A member that is cut off goes on naming its old leader for a while; only a read shows it. CORRUPT stops reads.
      if (led && !learner && !alarms.includes('CORRUPT')) {
        await grpc
          .call({ method: 'KV/Range', request: { key: 'health' }, timeoutMs, metadata }, nothing)
          .catch((error: unknown) => errors.push(`A linearizable read failed: ${messageOf(error)}`));
      }
      const healthy = led && (learner || errors.length === 0);
      const slow = healthy && performance.now() - began > SLOW_MS;
      return {
        id: header.id,
        clusterId: header.clusterId,
        ...(led && { leader }),
        ...rest,
        healthy,
        ...(slow && { slow }),
        alarms,
        errors,
      };
    },

    async compact() {
      const { revision } = (await ownStatus()).header;
      await change('KV/Compact', { revision, physical: true }, REWRITE_MS).catch((error: unknown) => {
        if (!said(error, COMPACTED)) throw error;
      });
    },

    async defragment() {
      await change('Maintenance/Defragment', {}, REWRITE_MS);
    },

    async disarm(name) {
      const { alarms } = await grpc.call({ method: 'Maintenance/Alarm', timeoutMs: CHANGE_MS, metadata }, alarmsReply);
      for (const raised of alarms.filter(({ alarm }) => alarm === ALARM_NUMBERS[name]))
        await change('Maintenance/Alarm', { ...raised, action: DEACTIVATE });
    },

    async first(prefix) {
      const request = { key: prefix, rangeEnd: `${prefix}\u{10ffff}`, limit: 1 };
      const { kvs } = await grpc.call({ method: 'KV/Range', request, timeoutMs: READ_MS, metadata }, rangeReply);
      return kvs[0] && Buffer.from(kvs[0].value);
    },

    async addLearner(peerUrl) {
      // It is there already when the reply to an earlier attempt was lost.
      if ((await members()).some(({ learner, peerUrls }) => learner && peerUrls.includes(peerUrl))) return;
      await change('Cluster/MemberAdd', { peerUrls: [peerUrl], learner: true });
    },

    async promote(id) {
      try {
        await change('Cluster/MemberPromote', { id });
      } catch (error) {
        if (said(error, NOT_CAUGHT_UP)) return false;
        if (!said(error, ALREADY_A_VOTER)) throw error;
      }
      return true;
    },

    async remove(id) {
      await change('Cluster/MemberRemove', { id }).catch((error: unknown) => {
        if (!said(error, NO_SUCH_MEMBER)) throw error;
      });
    },

    async update(id, peerUrl) {
      await change('Cluster/MemberUpdate', { id, peerUrls: [peerUrl] });
    },

    async moveLeader(id) {
      await change('Maintenance/MoveLeader', { id });
    },

    snapshot() {
      // The caller may not be listening yet. The stream keeps its error for whoever reads it.
      return Promise.resolve(Readable.from(snapshot(), { objectMode: false }).on('error', () => undefined));
    },

    close: () => grpc.close(),
  };
}
