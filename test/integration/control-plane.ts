// A real etcd and a real API server on loopback. There are no controllers and no kubelets.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Duplex } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { etcdOver } from '../../access/etcd/client.ts';
import type { Credentials } from '../../access/host.ts';
import { kubernetesOver } from '../../access/kubernetes/api.ts';
import type { Dial } from '../../access/transport.ts';
import { kubeconfigText } from '../../render/pki/kubeconfigs.ts';
import { command } from '../lab/process.ts';
import { etcdBin, kubernetesBin } from '../lab/tools.ts';
import { freePort } from './sandbox.ts';

/** Dials a loopback port or a Unix socket. Like an SSH channel, what it gives is not a net.Socket. */
export function dialTo(target: number | string): Dial {
  return async () => {
    const socket = typeof target === 'number' ? connect(target, '127.0.0.1').setNoDelay() : connect(target);
    await once(socket, 'connect');
    const stream = new Duplex({
      read: () => socket.resume(),
      write: (chunk, _encoding, done) => socket.write(chunk, done),
      destroy: (error, done) => done(socket.destroy() && error),
    });
    socket.on('data', (chunk) => stream.push(chunk) || socket.pause());
    socket.on('error', () => undefined).on('close', () => stream.push(null));
    return stream;
  };
}

/** Starts a program that dies with this process. */
export function daemon(program: string, args: string[]) {
  const child = spawn('setpriv', ['--pdeathsig', 'KILL', program, ...args], { stdio: ['ignore', 'ignore', 'pipe'] });
  let log = '';
  child.stderr.on('data', (chunk) => (log = (log + chunk).slice(-4000)));
  const exited = once(child, 'exit');
  async function stop() {
    child.kill('SIGKILL');
    await exited;
  }
  return {
    stop,
    /** Waits until `probe` resolves. Throws, with the program's log, if it exits or two minutes pass. */
    async ready(probe: () => Promise<unknown>) {
      for (const deadline = Date.now() + 120_000; ; await sleep(100)) {
        try {
          return void (await probe());
        } catch (cause) {
          if (child.exitCode === null && Date.now() < deadline) continue;
          await stop();
          throw new Error(`${program} did not become ready\n${log}`, { cause });
        }
      }
    },
  };
}

export type Pki = Awaited<ReturnType<typeof makePki>>;

/** A new folder with a CA and one certificate, which serves 127.0.0.1 and ::1 and is an administrator's too. */
export async function makePki() {
  const dir = await mkdtemp(join(tmpdir(), 'slipway-loopback-'));
  const [ca, cert, key] = [join(dir, 'ca.crt'), join(dir, 'leaf.crt'), join(dir, 'leaf.key')];
  const request = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2';
  const openssl = (args: string) => command('openssl', `${request} ${args}`.split(' '), { cwd: dir });
  await openssl('-subj /CN=ca -keyout ca.key -out ca.crt');
  await openssl(
    '-subj /O=system:masters/CN=test -keyout leaf.key -out leaf.crt -CA ca.crt -CAkey ca.key ' +
      '-addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1,IP:::1',
  );
  const text = (path: string) => readFile(path, 'utf8');
  const credentials: Credentials = { ca: await text(ca), cert: await text(cert), key: await text(key) };
  return { dir, ca, cert, key, credentials, remove: () => rm(dir, { recursive: true, force: true }) };
}

export const newPeerUrl = async () => `https://127.0.0.1:${await freePort()}`;

/** Starts a cluster of one or, given the peer URLs of the other members by name, joins theirs. */
export async function startEtcd(pki: Pki, name: string, peerUrl: string, others: Record<string, string> = {}) {
  const port = await freePort();
  const url = `https://127.0.0.1:${port}`;
  const cluster = Object.entries({ ...others, [name]: peerUrl }).map((member) => member.join('='));
  const tls = [`cert-file=${pki.cert}`, `key-file=${pki.key}`, `trusted-ca-file=${pki.ca}`, 'client-cert-auth'];
  const program = daemon(join(await etcdBin(), 'etcd'), [
    ...[`--name=${name}`, `--data-dir=${join(pki.dir, name)}`, '--unsafe-no-fsync'],
    ...[`--listen-client-urls=${url}`, `--advertise-client-urls=${url}`],
    ...[`--listen-peer-urls=${peerUrl}`, `--initial-advertise-peer-urls=${peerUrl}`],
    ...[`--initial-cluster=${cluster.join(',')}`, `--initial-cluster-state=${cluster.length > 1 ? 'existing' : 'new'}`],
    ...tls.flatMap((flag) => [`--${flag}`, `--peer-${flag}`]),
  ]);
  const etcd = etcdOver(dialTo(port), '127.0.0.1', pki.credentials);
  await program.ready(async () => {
    const { healthy, errors } = await etcd.status();
    if (!healthy) throw new Error(errors.join('\n'));
  });
  async function stop() {
    await program.stop();
    etcd.close();
  }
  return { etcd, port, url, kill: program.stop, stop };
}

export type ControlPlane = Awaited<ReturnType<typeof startControlPlane>>;

export async function startControlPlane(version = '1.34.3') {
  const bin = await kubernetesBin(version);
  const pki = await makePki();
  const store = await startEtcd(pki, 'store', await newPeerUrl());
  const port = await freePort();
  const program = daemon(join(bin, 'kube-apiserver'), [
    ...['--bind-address=127.0.0.1', '--advertise-address=127.0.0.1', '--endpoint-reconciler-type=none'],
    ...[`--secure-port=${port}`, `--tls-cert-file=${pki.cert}`, `--tls-private-key-file=${pki.key}`],
    ...[`--etcd-servers=${store.url}`, `--etcd-cafile=${pki.ca}`],
    ...[`--etcd-certfile=${pki.cert}`, `--etcd-keyfile=${pki.key}`],
    ...[`--service-account-key-file=${pki.cert}`, `--service-account-signing-key-file=${pki.key}`],
    ...['--service-account-issuer=https://kubernetes.default.svc', '--service-cluster-ip-range=10.96.0.0/12'],
    ...[`--client-ca-file=${pki.ca}`, '--authorization-mode=Node,RBAC', '--allow-privileged'],
    '--enable-bootstrap-token-auth',
    // No controller makes the service account that a pod would need.
    '--disable-admission-plugins=ServiceAccount',
  ]);
  const api = kubernetesOver(dialTo(port), '127.0.0.1', port, pki.credentials);
  await program.ready(() => api.text('/readyz'));
  return {
    api,
    port,
    pki,
    credentials: pki.credentials,
    etcd: store.etcd,
    etcdPort: store.port,
    kubectl(...args: string[]) {
      const access = [`--server=https://127.0.0.1:${port}`, `--certificate-authority=${pki.ca}`];
      const identity = [`--client-certificate=${pki.cert}`, `--client-key=${pki.key}`];
      const own = ['--kubeconfig=/dev/null', `--cache-dir=${join(pki.dir, 'cache')}`];
      return command(join(bin, 'kubectl'), [...own, ...access, ...identity, ...args]);
    },
    /** An administrator's, for programs that take no other credentials. Resolves to its path. */
    async writeKubeconfig() {
      const [path, server] = [join(pki.dir, 'admin.conf'), `https://127.0.0.1:${port}`];
      const { ca, cert, key } = pki.credentials;
      await writeFile(path, kubeconfigText({ clusterName: 'test', server, ca, user: 'test', pair: { cert, key } }));
      return path;
    },
    async stop() {
      api.close();
      await Promise.all([program.stop(), store.stop()]);
      await pki.remove();
    },
  };
}
