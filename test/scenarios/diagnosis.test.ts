// Five faults, one after another. Each is met as a new user would meet it: with a plain `slipway status`.
import { readFile, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { expect } from 'vitest';
import { chain } from '../harness/chain.ts';
import { eventually } from '../harness/eventually.ts';
import { expireCertificates } from '../harness/expire.ts';
import { seconds } from '../harness/log.ts';
import { keysOn, secretsIn } from '../harness/secrets.ts';
import type { Trial } from '../harness/trial.ts';
import type { LabHost } from '../lab/index.ts';

const test = chain('diagnosis', { version: '1.34.3', controlPlane: 3, workers: 1 });
const MANIFESTS = '/etc/kubernetes/manifests';

const on = ({ name, address }: LabHost) => `${name} \\(${address}\\)`;
const errorsIn = (text: string) => text.split('\n').filter((line) => line.startsWith('error: '));

/** Waits until `status` prints these errors and no others, and logs all that it printed. */
async function says({ operator, log }: Trial, ...wanted: string[]): Promise<void> {
  await eventually(
    async () => {
      const began = Date.now();
      const text = await operator.run('status');
      expect(errorsIn(text)).toEqual(wanted.map((pattern) => expect.stringMatching(`^error: ${pattern}`)));
      if (wanted.length > 0) expect(text).toContain('  fix: ');
      log.say(`status took ${seconds(Date.now() - began)}:\n${text}`);
    },
    { seconds: 150, everyMs: 2000 },
  );
}

test('a healthy cluster has no error', async (trial) => {
  await trial.create();
  await says(trial);
});

test("a worker's dead kubelet is named", async (trial) => {
  const host = trial.host(4);
  await host.sh('systemctl stop kubelet');
  await says(trial, `${on(host)}: \\[Kubelet\\] The kubelet is down`);
  await host.sh('systemctl start kubelet');
});

test("a full disk is named, even if it is Slipway's own, and so is one without inodes", async (trial) => {
  const host = trial.host(1);
  const folder = '/var/lib/slipway';
  await host.sh(`set -e; cp -a ${folder} /root/state; mount -t tmpfs -o size=8m,nr_inodes=300,mode=700 tmpfs ${folder}
    cp -a /root/state/. ${folder}; ! head -c 9M /dev/zero >${folder}/filler`);
  await says(trial, `${on(host)}: \\[DiskFull\\] The file system at ${folder} is full`);
  await host.sh(`rm ${folder}/filler; ! touch ${folder}/filler-{1..300} 2>/dev/null`);
  await says(trial, `${on(host)}: \\[DiskFull\\] The file system at ${folder} is out of inodes`);
  await host.sh(`umount ${folder}`);
});

test('a crash-looping API server is named with its own last error', async (trial) => {
  const host = trial.host(2);
  const manifest = `${MANIFESTS}/kube-apiserver.yaml`;
  await host.sh(`set -e; cp ${manifest} /root/good.yaml
    sed -E 's/^( *- )kube-apiserver$/&\\n\\1--no-such-flag/' /root/good.yaml >/root/bad.yaml
    grep -q no-such-flag /root/bad.yaml; mv /root/bad.yaml ${manifest}`);
  await says(trial, `${on(host)}: \\[ApiServer\\] The API server keeps exiting.*unknown flag: --no-such-flag`);
  await host.sh(`mv /root/good.yaml ${manifest}`);
});

test('an expired certificate is named with its file and time', async (trial) => {
  const host = trial.host(3);
  await host.sh('cd /; tar -cf /root/certificates.tar etc/kubernetes/pki etc/kubernetes/*.conf var/lib/kubelet/pki');
  await expireCertificates(trial.host(1), [host]);
  await says(trial, `${on(host)}: \\[CertificateExpired\\] The certificate /\\S+ expired at \\d{4}-\\S+Z`);
  await host.sh('tar -xf /root/certificates.tar -C /');
  await says(trial);
});

test('a lost quorum is named with its members, and a bundle is written meanwhile', async (trial) => {
  const [first, second, third] = [trial.host(1), trial.host(2), trial.host(3)];
  const keys = await keysOn(trial.hosts);
  await second.partition();
  await third.sh(`mv ${MANIFESTS}/etcd.yaml /root/`);
  await says(
    trial,
    `${on(second)}: `,
    `${on(third)}: \\[Etcd\\] etcd is down: its manifest is missing`,
    `cluster: \\[Quorum\\] .* down: (?=.*${on(second)})(?=.*${on(third)}).* Still running: ${on(first)}\\.$`,
  );

  const path = join(trial.lab.dir, 'bundle.tar.gz');
  expect(await trial.operator.run('status', '--bundle', path)).toContain(`${second.address}: it could not be read`);
  expect((await stat(path)).mode & 0o777).toBe(0o600);
  const content = gunzipSync(await readFile(path));
  expect(content.includes(`hosts/${first.address}/logs/etcd.log`)).toBe(true);
  expect(secretsIn(content, keys)).toEqual([]);

  await Promise.all([second.heal(), third.sh(`mv /root/etcd.yaml ${MANIFESTS}/`)]);
  await says(trial);
});
