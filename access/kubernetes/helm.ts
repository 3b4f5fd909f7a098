// Runs the operator's own helm.
import { execFile } from 'node:child_process';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { hostname, tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import type { JsonObject } from '../../cluster/json.ts';
import { Failure, refusal } from '../../cluster/problem.ts';
import type { Credentials, Kubernetes } from '../host.ts';

export interface HelmCall {
  args: string[];
  /** The last file of values, and so the one that wins. */
  values?: JsonObject;
  /** Without it, helm can reach no cluster. `address` is what the server's certificate must be valid for. */
  cluster?: { api: Kubernetes; address: string; credentials: Credentials };
  seconds: number;
  signal: AbortSignal;
}

const EVIDENCE_LINES = 15;
/** Settings that would send helm to another cluster, or its records elsewhere. */
const OVERRIDDEN = /^(HELM_(KUBE|NAMESPACE|DRIVER|DEBUG)|KUBERNETES_)/;
/** The network's fault, and not the chart's. */
const PASSING = /cluster unreachable|connection (refused|reset|lost)|i\/o timeout|: EOF|failed calling webhook/;
/** The API quotes the values that it rejects. */
const OF_A_SECRET = /(Kind=Secret|kind Secret|\bSecret "[^"]*" is invalid|\bSecret in version).*/;

function program(): string {
  const named = process.env.SLIPWAY_HELM_BIN?.trim() ?? '';
  return named === '' ? 'helm' : named.includes('/') ? resolve(named) : named;
}

function missing(found: string): Failure {
  return refusal(
    'HelmMissing',
    `A chart among the addons needs Helm 3.13 or later on ${hostname()}, and ${program()} ${found}.`,
    'Install it (https://helm.sh/docs/intro/install/, or `micromamba create -p ~/helm -c conda-forge ' +
      'kubernetes-helm`). Put it on PATH, or set SLIPWAY_HELM_BIN to its path, such as ~/helm/bin/helm.',
  );
}

function kubeconfigOf(port: number, address: string, { ca, cert, key }: Credentials): JsonObject {
  const data = (pem: string) => Buffer.from(pem).toString('base64');
  const server = `https://127.0.0.1:${port}`;
  const name = 'slipway';
  return {
    'current-context': name,
    contexts: [{ name, context: { cluster: name, user: name } }],
    clusters: [{ name, cluster: { server, 'tls-server-name': address, 'certificate-authority-data': data(ca) } }],
    users: [{ name, user: { 'client-certificate-data': data(cert), 'client-key-data': data(key) } }],
  };
}

function run(args: string[], folder: string, { seconds, signal }: HelmCall): Promise<string> {
  const env = {
    ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !OVERRIDDEN.test(name))),
    KUBECONFIG: join(folder, 'kubeconfig'),
    KUBECACHEDIR: join(folder, 'cache'),
  };
  // In a folder of its own, no file can be mistaken for the chart of that name in a repository.
  const options = { cwd: folder, env, signal, timeout: Math.ceil(seconds * 1000), maxBuffer: 2 ** 28 };
  return new Promise((done, fail) => {
    execFile(program(), args, { ...options, killSignal: 'SIGKILL' }, (error, stdout, stderr) => {
      if (!error) {
        done(stdout);
        return;
      }
      if (error.code === 'ENOENT' || error.code === 'EACCES') {
        fail(missing('cannot be found or run'));
        return;
      }
      const lines = stderr.trim().split('\n').slice(-EVIDENCE_LINES);
      const how = error.killed ? `did not end within ${seconds} s` : error.signal ? 'was killed' : 'failed';
      fail(
        new Failure(error.killed ? 'not-ready' : error.signal || PASSING.test(stderr) ? 'transient' : 'refused', {
          name: 'Helm',
          reason: `\`helm ${args.slice(0, 2).join(' ')}\` ${how}.`,
          output: lines.map((line) => line.replace(OF_A_SECRET, '$1 (the rest may quote the Secret)')),
          remedy: "Correct the chart, its values or what helm's words point to, then apply again.",
        }),
      );
    }).stdin?.end();
  });
}

/** Gives its output. The kubeconfig is in a folder that only this user can enter, and goes when helm ends. */
export async function helm(call: HelmCall): Promise<string> {
  const { args, values, cluster } = call;
  const folder = await mkdtemp(join(tmpdir(), 'slipway-helm-'));
  const write = (name: string, content: JsonObject) =>
    writeFile(join(folder, name), JSON.stringify(content), { mode: 0o600 });
  let tunnel;
  try {
    tunnel = await cluster?.api.forward();
    const access = cluster && tunnel && kubeconfigOf(tunnel.port, cluster.address, cluster.credentials);
    await write('kubeconfig', { apiVersion: 'v1', kind: 'Config', ...access });
    if (values) await write('values.json', values);
    return await run(values ? [...args, '--values=values.json'] : args, folder, call);
  } finally {
    tunnel?.close();
    await rm(folder, { recursive: true, force: true });
  }
}

/** Rejects, saying what to install, unless there is a helm that will do. */
export async function helmMajor(signal: AbortSignal): Promise<number> {
  const said = await helm({ args: ['version', '--short'], seconds: 60, signal });
  const [version = 'unknown', major = '0', minor = '0'] = /v(\d+)\.(\d+)/.exec(said) ?? [];
  if (Number(major) * 1000 + Number(minor) < 3013) throw missing(`is of version ${version}`);
  return Number(major);
}
