import assert from 'node:assert/strict';
import type { LabHost } from '../lab/index.ts';
import { etcdctl, PKI } from './hosts.ts';

export const alarmsOn = async (host: LabHost) => (await etcdctl(host, 'alarm list')).trim();

/** As etcd does itself when its database outgrows the quota. */
export async function raiseNoSpace(host: LabHost): Promise<void> {
  const memberID = /"member_id":(\d+)/.exec(await etcdctl(host, 'endpoint status -w json'))?.[1];
  const tls = `--cacert ${PKI}/etcd/ca.crt --cert ${PKI}/etcd/healthcheck-client.crt --key ${PKI}/etcd/healthcheck-client.key`;
  const alarm = JSON.stringify({ action: 'ACTIVATE', alarm: 'NOSPACE', memberID });
  await host.sh(`curl -qsSf ${tls} --data-binary @- https://127.0.0.1:2379/v3/maintenance/alarm`, alarm);
  assert.match(await alarmsOn(host), /NOSPACE/);
}
