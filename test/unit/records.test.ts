import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { ALL_PHASES, skippedPhases } from '../../cluster/phases.ts';
import { isMajority, recordHoldersOf, newestRecord, openClaim } from '../../cluster/records.ts';
import { withoutCredentials } from '../../cluster/log-text.ts';

const seeded = { seed: 11, numRuns: 200 };

describe('the record and the claim', () => {
  test('a later epoch beats any count of an earlier one', () => {
    const records = [{ revision: [1, 9] }, undefined, { revision: [2, 1] }, { revision: [2, 0] }];
    expect(newestRecord(records)?.revision).toEqual([2, 1]);
  });

  test('a host that missed a release does not keep the cluster held', () => {
    const claim = (epoch, released) => ({ epoch, operation: `op-${epoch}`, released });
    expect(openClaim([claim(2, false), claim(2, true), claim(1, false)])).toBeUndefined();
    expect(openClaim([claim(2, true), undefined, claim(3, false)])?.operation).toBe('op-3');
    expect(openClaim([])).toBeUndefined();
  });

  test('voters keep the record, and all listed hosts do before there are any', () => {
    const member = (address, fields) => ({ address, role: 'control-plane', joined: false, ...fields });
    const members = [member('a', { joined: true }), member('b', { voter: true }), member('c', {})];
    expect(recordHoldersOf({ members: [...members, member('w', { role: 'worker', joined: true })] }, [])).toEqual([
      'a',
      'b',
    ]);
    expect(recordHoldersOf({ members: members.slice(2) }, ['c', 'd'])).toEqual(['c', 'd']);
  });

  test('any two majorities share a keeper', () => {
    const hosts = fc.subarray(['a', 'b', 'c', 'd', 'e']);
    const overlap = (all, one, other) =>
      !(isMajority(one, all) && isMajority(other, all)) ||
      all.some((host) => one.includes(host) && other.includes(host));
    fc.assert(fc.property(hosts, hosts, hosts, overlap), { ...seeded, numRuns: 2000 });
  });
});

describe('phase names', () => {
  const kept = (choice) => {
    const skipped = skippedPhases({ only: [], skip: [], skippedInFile: [], ...choice });
    return ALL_PHASES.filter((phase) => !skipped.includes(phase));
  };

  test('a group stands for its parts, however it is typed', () => {
    expect(kept({ only: [' Control-Plane/all '], skip: ['control-plane/scheduler'] })).toEqual([
      'control-plane/apiserver',
      'control-plane/controller-manager',
    ]);
  });

  test('an unknown one is refused on the command line', () => {
    expect(() => kept({ skip: ['control'] })).toThrow('There is no phase "control".');
  });
});

describe('text from a host', () => {
  test('loses a secret in each place where one is written', () => {
    const places = fc.constantFrom(
      (secret) => `- --oidc-client-secret=${secret}`,
      (secret) => `password: ${secret}`,
      (secret) => `client-key-data: ${secret}`,
      (secret) => `HTTPS_PROXY=http://ops:${secret}@proxy.example:3128`,
      (secret) => `-----BEGIN EC PRIVATE KEY-----\n${secret}\n-----END EC PRIVATE KEY-----`,
      (secret) => `-----BEGIN RSA PRIVATE KEY-----\n${secret}`,
      (secret) => `joined with abcdef.${secret}`,
    );
    const hidden = (place, secret) => {
      const text = withoutCredentials(`before\n${place(secret)}`);
      return text.startsWith('before\n') && !text.includes(secret);
    };
    fc.assert(fc.property(places, fc.stringMatching(/^[a-z0-9]{16}$/), hidden), seeded);
  });

  test('keeps paths to keys, and switches', () => {
    const flags = '--tls-private-key-file=/pki/a.key --token-auth-file=/t.csv --enable-bootstrap-token-auth=true';
    expect(withoutCredentials(flags)).toBe(flags);
  });
});
