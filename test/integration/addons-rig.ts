// The plan's and the runbook's own code for addons, on a real API server, with no Temporal and no SSH in between.
import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { kubernetesOver } from '../../access/kubernetes.ts';
import { runActivity } from '../../activities/run.ts';
import { addonChanges } from '../../client/addons.ts';
import { loadCluster } from '../../client/load.ts';
import { siteOf } from '../../cluster/site.ts';
import { installAddons } from '../../workflows/addons.ts';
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

  /** With `viaWorker`, only a call with a queue has a host. */
  async function plan(addons: object[], { viaWorker = false, serving = false, running = true } = {}) {
    const path = join(folder, 'cluster.yaml');
    const more = serving ? kubelet('serverTLSBootstrap: true') : '';
    await writeFile(path, file({ cluster: `addons: ${JSON.stringify(addons)}`, more }));
    const { cluster } = await loadCluster(path);
    const node = { ...cluster.hosts[0], address: '127.0.0.1', name: 'n1', queue: viaWorker ? 'queue' : undefined };
    cluster.hosts = [node];
    cluster.settings.kubeadm.controlPlaneEndpoint = `127.0.0.1:${port}`;

    const surroundings = { host: ({ queue }) => (queue === node.queue ? host : {}), cache: folder, pollMs: 30 };
    const supervision = { signal: new AbortController().signal, waiting: () => undefined };
    const did: string[] = [];
    async function on(contact, name, ...args) {
      const reply = await runActivity(surroundings, supervision, name, { contact, operation: '', epoch: 0 }, args);
      did.push(...reply.changed);
      return reply.value;
    }
    const record = { stage: 'running', applied: cluster.settings, members: [node] };
    const changes = await addonChanges(on, cluster, running ? { record, server: node.address } : {});
    const op = {
      input: { cluster, objects: changes.map(({ phase }) => phase), audit: { plan: { changes } } },
      hosts: new Map([[node.address, { node, member: { joined: true } }]]),
      site: () => siteOf(cluster),
      step: (_subject, _phase, body) => body({ on, anywhere: (...call) => on(node, ...call) }),
    };
    return {
      changes,
      lines: changes.map(({ what, reason }) => `${what}: ${reason}`),
      apply: () => installAddons(op, { done: new Set(), allows: () => true }, [node]).then(() => did),
    };
  }
  return { plan, close: () => clients.forEach((client) => client.close()) };
}
