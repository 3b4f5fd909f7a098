import fc from 'fast-check';
import { expect, it } from 'vitest';
import { hostPort } from '../../../cluster/net.ts';
import { parseDestination } from '../../../cluster/ssh.ts';
import { portable } from '../../../planner/portable.ts';
import { clusterOf, CP, errorsOf, file, worker } from './files.ts';

it("gives each host the cluster's bastion and secrets, its own, or none", () => {
  const cluster = clusterOf({
    cluster: 'ssh: {bastion: " ops@jump.example.com:2222 ", sudoPassword: {file: ./sudo}, passphrase: {env: PHRASE}}',
    hosts: [CP, worker('ssh: {bastion: None, user: root}'), worker('ssh: {bastion: {host: b, keyFile: ~/k}}', 22)],
  });
  expect(cluster.hosts.map(({ ssh }) => ssh.bastion)).toStrictEqual([
    { host: 'jump.example.com', user: 'ops', port: 2222 },
    'none',
    { host: 'b', keyFile: '/home/me/k' },
  ]);
  expect(cluster.hosts[1].ssh).toMatchObject({
    sudoPassword: { file: '/site/sudo' },
    passphrase: { env: 'PHRASE' },
    stated: ['user'],
  });
  expect(JSON.stringify(portable(cluster))).not.toMatch(/jump|sudo|PHRASE/);
});

it.each([
  ['sudoPassword: hunter2', '{env: NAME}'],
  ['passphrase: hunter2', '{env: NAME}'],
  ['sudoPassword: {env: $hunter2}', 'without "$"'],
  ['sudoPassword: {env: A, file: b}', 'either env or file'],
  ['bastion: "ops:hunter2@jump"', 'cannot hold a password'],
  ['bastion: "jump:99999"', 'user@host:port'],
  ['bastion: "-oProxyCommand=x"', 'user@host:port'],
  ['bastion: {user: ops}', 'Add host'],
])('refuses %s without repeating a password', (field, advice) => {
  const errors = errorsOf(file({ hosts: [CP, worker(`ssh: {${field}}`)] }));
  expect(errors).toEqual([expect.stringContaining(advice)]);
  expect(errors.join()).not.toContain('hunter2');
});

it('reads back any destination as ssh -J takes it', () => {
  const parts = [fc.constantFrom('ops', 'me@corp.example'), fc.oneof(fc.domain(), fc.ipV4(), fc.ipV6())] as const;
  const property = fc.property(...parts, fc.integer({ min: 1, max: 65535 }), (user, host, port) => {
    expect(parseDestination(`${user}@${hostPort(host, port)}`)).toEqual({ user, host, port });
    expect(parseDestination(host)).toEqual({ host });
  });
  fc.assert(property, { seed: 6, numRuns: 200 });
});
