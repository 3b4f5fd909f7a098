// etcd's quota and its alarms.
import { alarmsOf, type Membership } from '../etcd.ts';
import type { Change } from '../plan.ts';
import type { Problem } from '../problem.ts';
import type { Settings } from '../spec.ts';
import { MIB, sizeOf } from '../words.ts';

export const QUOTA_FLAG = 'quota-backend-bytes';
const DEFAULT_QUOTA = 2048 * MIB;
/** A database that is fuller than this would raise the alarm again at once. */
const FULLEST = 0.9;

export interface EtcdSpace {
  name: string;
  dbBytes: number;
  quotaBytes: number;
}

/** As etcd reads the flag: 0 is the default, and below 0 there is no quota. */
export function quotaIn(flag: string | undefined): number {
  const bytes = Number(flag ?? 0) || DEFAULT_QUOTA;
  return bytes < 0 ? Infinity : bytes;
}

export const isFull = ({ dbBytes, quotaBytes }: Omit<EtcdSpace, 'name'>) => dbBytes > quotaBytes * FULLEST;

export function stillFull({ name, dbBytes, quotaBytes }: EtcdSpace): Problem {
  return {
    name: 'EtcdSpace',
    reason: `After compaction and defragmentation, etcd on ${name} still holds ${sizeOf(dbBytes)} of its quota of ${sizeOf(quotaBytes)}, so its alarm stays.`,
    remedy: `Raise ${QUOTA_FLAG} in etcd.local.extraArgs, as a number of bytes, and apply again. Or delete objects, which still works, and retry.`,
  };
}

export function alarmProblems(etcd: Membership | undefined): Problem[] {
  const external = etcd?.some((member) => member.external);
  return alarmsOf(etcd).map((alarm) =>
    alarm === 'NOSPACE'
      ? {
          name: 'EtcdAlarm',
          reason: 'etcd is out of space (alarm NOSPACE), and takes no writes.',
          remedy: external
            ? 'Compact it, defragment each member, and run `etcdctl alarm disarm`.'
            : 'Run `slipway apply`, with the version that the cluster runs: it compacts, defragments and lifts the alarm.',
        }
      : {
          name: 'EtcdAlarm',
          reason: "etcd has found that its members' data differ (alarm CORRUPT), and serves nothing.",
          remedy:
            '`etcdctl alarm list` names the member. Replace it and run `etcdctl alarm disarm`, or use `slipway restore`.',
        },
  );
}

/** Only a full etcd of Slipway's own can be cured by `apply`, and only outside a new upgrade. */
export function whyNotUnderAlarm(etcd: Membership | undefined, wanted: Settings, upgrading: boolean): Problem[] {
  const curable = !wanted.kubeadm.etcd.external && !upgrading && !alarmsOf(etcd).includes('CORRUPT');
  return curable ? [] : alarmProblems(etcd);
}

/** Such a member would raise the alarm at its first write, and so stop the whole cluster's. */
export function whyNotLowerQuota(etcd: Membership | undefined, applied: Settings, wanted: Settings): Problem[] {
  const [before = 0, quotaBytes = 0] = [applied, wanted].map(({ kubeadm }) =>
    quotaIn(kubeadm.etcd.local.extraArgs.findLast(({ name }) => name === QUOTA_FLAG)?.value),
  );
  const dbBytes = Math.max(0, ...(etcd ?? []).map((member) => member.dbBytes ?? 0));
  if (quotaBytes >= before || !isFull({ dbBytes, quotaBytes })) return [];
  const reason = `etcd holds ${dbBytes} bytes, and with a ${QUOTA_FLAG} of ${quotaBytes} it would stop taking writes.`;
  return [{ name: 'EtcdSpace', reason, remedy: `Give it more. The default is ${DEFAULT_QUOTA}.` }];
}

export function etcdCure(etcd: Membership | undefined): Change[] {
  const reason = 'out of space: it is compacted, defragmented one member at a time, and its alarm is lifted';
  return alarmsOf(etcd).includes('NOSPACE') ? [{ phase: 'etcd/local', what: 'etcd', reason }] : [];
}
