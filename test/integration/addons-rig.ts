// The plan's and the runbook's own code for addons, on a real API server, with no Temporal and no SSH in between.
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { readFile, writeFile } from 'node:fs/promises';
import { createServer } from 'node:https';
import { join } from 'node:path';
import { kubernetesOver } from '../../access/kubernetes/api.ts';
import { runActivity } from '../../activities/runtime/run.ts';
import { removalsIn } from '../../cluster/plan.ts';
import { siteOf } from '../../cluster/site.ts';
import { loadCluster } from '../../config/load.ts';
import { addonChanges } from '../../planner/apply/addons.ts';
import { installAddons } from '../../workflows/steps/addons.ts';
import { file, kubelet } from '../unit/cluster-file/files.ts';
import { type ControlPlane, dialTo } from './control-plane.ts';

export async function addonsRig(plane: ControlPlane, folder: string) {
  const { port, pki } = plane;
  const authority = new Map([
    ['/etc/kubernetes/pki/ca.crt', { content: pki.credentials.ca }],
    ['/etc/kubernetes/pki/ca.key', { content: await readFile(join(pki.dir, 'ca.key'), 'utf8') }],
  ]);
  const clients = [];
  const host = {
    read: async (paths) => new Map([...authority].filter(([path]) => paths.includes(path))),
    kubernetes(address, _port, credentials) {
      clients.push(kubernetesOver(dialTo(port), address, port, credentials));
      return clients.at(-1);
    },
  };

  /** With `viaWorker`, only a call with a queue has a host. With `joinedBare`, n1 has just joined with no pod network. */
  async function plan(
    addons: object[],
    { viaWorker = false, serving = false, running = true, joinedBare = false } = {},
  ) {
    const path = join(folder, 'cluster.yaml');
    const more = serving ? kubelet('serverTLSBootstrap: true') : '';
    await writeFile(path, file({ cluster: `addons: ${JSON.stringify(addons)}`, more }));
    const { cluster } = await loadCluster(path);
    const node = { ...cluster.hosts[0], address: '127.0.0.1', name: 'n1', queue: viaWorker ? 'queue' : undefined };
    cluster.hosts = [node];
    if (joinedBare) Object.assign(cluster.settings, { network: 'none', timeouts: { tlsBootstrap: 0 } });
    const work = { done: new Set(joinedBare ? [node.address] : []), allows: () => true, planOf: () => undefined };
    cluster.settings.kubeadm.controlPlaneEndpoint = `127.0.0.1:${port}`;

    const deps = { host: ({ queue }) => (queue === node.queue ? host : {}), cache: folder, pollMs: 30 };
    const supervision = { signal: new AbortController().signal, waiting: () => undefined };
    const did: string[] = [];
    async function on(contact, name, ...args) {
      const reply = await runActivity(deps, supervision, name, { contact, operation: '', epoch: 0 }, args);
      did.push(...reply.changed);
      return reply.value;
    }
    const record = { stage: 'running', applied: cluster.settings, members: [node] };
    const changes = await addonChanges(on, cluster, running ? { record, server: node.address } : {});
    const op = {
      input: { cluster, objects: changes.map(({ phase }) => phase), basis: {} },
      hosts: new Map([[node.address, { node, member: { joined: true } }]]),
      site: () => siteOf(cluster),
      anywhere: () => new Proxy({}, { get: (_target, name) => on.bind(undefined, node, name) }),
      step: (_subject, _phase, body) => body({ on, withServer: (work) => work(node) }),
    };
    return {
      changes,
      lines: changes.map(({ what, reason }) => `${what}: ${reason}`),
      apply: () =>
        installAddons({ ...op, input: { ...op.input, removals: removalsIn(changes) } }, work, [node]).then(() => did),
    };
  }
  return { plan, close: () => clients.forEach((client) => client.close()) };
}

/** Serves a packaged chart over TLS, both as a chart repository and as the read side of an OCI registry. */
export async function serveChart({ credentials }: ControlPlane, folder: string, name: string, version: string) {
  const digestOf = (bytes: Buffer) => `sha256:${createHash('sha256').update(bytes).digest('hex')}`;
  const files = new Map<string, Buffer>();
  for (const each of ['index.yaml', `${name}-${version}.tgz`]) files.set(each, await readFile(join(folder, each)));
  const blob = (type: string, bytes: Buffer) => {
    files.set(digestOf(bytes), bytes);
    return { mediaType: `application/vnd.cncf.helm.${type}`, digest: digestOf(bytes), size: bytes.length };
  };
  const config = blob('config.v1+json', Buffer.from(JSON.stringify({ apiVersion: 'v2', name, version })));
  const layers = [blob('chart.content.v1.tar+gzip', files.get(`${name}-${version}.tgz`))];
  const manifest = Buffer.from(JSON.stringify({ schemaVersion: 2, config, layers }));
  files.set(version, manifest).set(digestOf(manifest), manifest);

  const server = createServer(credentials, ({ url = '' }, reply) => {
    const bytes = files.get(url.split('/').at(-1));
    if (!bytes) return void reply.writeHead(404).end();
    const type = bytes === manifest ? 'application/vnd.oci.image.manifest.v1+json' : 'application/octet-stream';
    const headers = { 'Content-Type': type, 'Content-Length': bytes.length, 'Docker-Content-Digest': digestOf(bytes) };
    reply.writeHead(200, headers).end(bytes);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return { authority: `127.0.0.1:${server.address().port}`, close: () => void server.close() };
}
