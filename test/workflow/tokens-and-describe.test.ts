import { Connection, WorkflowClient } from '@temporalio/client';
import proto from '@temporalio/proto';
import { expect, test } from 'vitest';
import { createToken, deleteTokens, listTokens, verifyToken } from '../../client/tokens.ts';
import { idOf } from '../../cluster/tokens.ts';
import { describe } from '../../inspect/describe/describe.ts';
import { descriptionLines } from '../../inspect/describe/description.ts';
import { eventually } from '../harness/eventually.ts';
import { startWorker, viaWorker } from './host-workers/fleet.ts';
import { addressOf, deploy, expectState, problemsOf, running, setting } from './rig.ts';

const file = { hosts: ['cp1', 'w1'], cluster: { rollout: { drain: { timeout: '1s' } } } };

test('a parked drain describes its pod and budget, and tokens and describe work meanwhile', async () => {
  const { world, operator } = await running(file);
  deploy(world, 'db', 1, 1);
  const [pod] = world.store.list('Pod', { namespace: 'shop' });
  const [{ evidence }] = problemsOf(expectState(await operator.remove({ ...file, hosts: ['cp1'] }, 'w1'), 'parked'));
  expect(evidence.filter((line) => !line.startsWith(' '))).toEqual([
    `slipway describe pod ${pod.metadata.name} -n shop`,
    'slipway describe poddisruptionbudget db -n shop',
  ]);

  const client = await operator.open(file);
  const { token } = await createToken(client, { reason: 'rack 4' });
  expect((await listTokens(client)).tokens).toMatchObject([{ token }]);
  expect(await deleteTokens(client, ['nosuch', token])).toMatchObject({ deleted: [idOf(token)], unknown: ['nosuch'] });
  expect((await listTokens(client)).tokens).toEqual([]);
  const records = await client.history({ kinds: ['token'] });
  expect(records).toMatchObject([
    { details: { deleted: idOf(token) } },
    { details: { created: idOf(token) }, reason: 'rack 4' },
  ]);
  expect((await client.trail()).export()).not.toContain(token.slice(7));

  const text = async (name: string) => descriptionLines(await describe(client, { kind: 'Node', name }), 0).join('\n');
  expect(await text(addressOf('cp1'))).toMatch(
    /etcd Member: +\w+ \(leader, healthy\)[^]*apiserver \d{4}-[^]*apply\/create/,
  );
  expect(await text('w1')).toMatch(/kubelet-client \d{4}-[^]*remove by .*: parked, this host at drain/);
  await expect(text('w9')).rejects.toThrow('There is no Node w9.');
  expectState(await client.current(), 'parked');
});

test('no token is made unless it can be recorded', async () => {
  const { world, operator } = await running(file);
  const { cluster, read } = await operator.open(file);
  const recordIssue = () => Promise.reject(new Error('disk full'));
  await expect(createToken({ cluster, read, recordIssue }, {})).rejects.toThrow('disk full');
  expect(world.store.list('Secret')).toEqual([]);
});

test("tokens work through a host worker, and Temporal's store holds none", async () => {
  const { operator } = setting();
  const single = { hosts: ['cp1'], entries: viaWorker('cp1') };
  await startWorker(operator, 'cp1');
  expectState(await operator.apply(single), 'done');
  const client = await operator.open(single);
  const { token } = await createToken(client, { ttl: '0' });
  expect((await listTokens(client)).tokens).toMatchObject([{ token }]);
  await deleteTokens(client, [token]);
  expect((await verifyToken(client, token)).problems).toMatchObject([{ name: 'TokenUnknown' }]);

  const connection = await Connection.connect({ address: operator.env.TEMPORAL_ADDRESS });
  const workflows = new WorkflowClient({ connection });
  const stored = await eventually(
    async () => {
      const histories = [];
      for await (const { history } of workflows.list({ query: "WorkflowType = 'read'" }).intoHistories()) {
        histories.push(Buffer.from(proto.temporal.api.history.v1.History.encode(history).finish()));
      }
      const all = Buffer.concat(histories).toString('latin1');
      for (const name of ['createToken', 'listTokens', 'verifyToken']) expect(all.includes(name), name).toBe(true);
      return all;
    },
    { seconds: 20, everyMs: 200 },
  ).finally(() => connection.close());
  expect(stored.includes(token.slice(7))).toBe(false);
});
