import { randomUUID } from 'node:crypto';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { z } from 'zod';
import { runtimeOver } from '../../access/host/runtime.ts';
import { grpcOver } from '../../access/net/grpc.ts';
import { tunnelTo } from '../../access/net/tunnel.ts';
import type { Shell } from '../../access/transport.ts';
import { command } from '../lab/process.ts';
import { startContainerd } from './containerd.ts';
import { dialTo } from './control-plane.ts';
import { unreliable } from './unreliable.ts';

/** What a kubelet would send, to have pods to look at. */
const KUBELET_MESSAGES = `
  message PodMetadata { string name = 1; string uid = 2; string namespace = 3; }
  message Namespaces { int32 network = 1; int32 pid = 2; }
  message Security { Namespaces namespaces = 1; }
  message Linux { Security security = 2; }
  message Pod {
    PodMetadata metadata = 1; string logs = 3; map<string, string> labels = 6; map<string, string> annotations = 7;
    Linux linux = 8;
  }
  message RunPodSandboxRequest { Pod pod = 1; }
  message RunPodSandboxResponse { string id = 1; }
  message StopPodSandboxRequest { string id = 1; }
  message StopPodSandboxResponse { string id = 1; }
  message Metadata { string name = 1; uint32 attempt = 2; }
  message Image { string name = 1; }
  message Container { Metadata metadata = 1; Image image = 2; repeated string argv = 3; string log = 11; }
  message CreateContainerRequest { string podId = 1; Container container = 2; Pod pod = 3; }
  message CreateContainerResponse { string id = 1; }
  message StartContainerRequest { string id = 1; }
  message StartContainerResponse { string id = 1; }
`;
const HOST_NETWORK = { security: { namespaces: { network: 2, pid: 1 } } };

const shell: Shell = {
  run: async (script, args = []) => Buffer.from(await command('sh', ['-c', script, 'sh', ...args])),
  attempt: () => expect.unreachable(),
};

let containerd: Awaited<ReturnType<typeof startContainerd>>;
let runtime: ReturnType<typeof runtimeOver>;
let grpc: ReturnType<typeof grpcOver>;
let image: string;

const eventually = (check: () => Promise<unknown>) => vi.waitFor(check, { timeout: 60_000 });
const kubelet = async (method: string, request: Record<string, unknown>) =>
  (await grpc.call({ method: `RuntimeService/${method}`, request, timeoutMs: 60_000 }, z.object({ id: z.string() })))
    .id;

async function runPod(name: string) {
  const metadata = { name, namespace: 'kube-system', uid: randomUUID() };
  const logs = join(containerd.dir, `logs of '${name}'`);
  const pod = { metadata, logs, labels: { component: name }, annotations: { hash: 'abc' }, linux: HOST_NETWORK };
  const podId = await kubelet('RunPodSandbox', { pod });
  function create(attempt: number, argv: string[]) {
    const container = { metadata: { name: 'main', attempt }, image: { name: image }, argv, log: `${attempt}.log` };
    return kubelet('CreateContainer', { podId, pod, container });
  }
  async function run(attempt: number, script: string) {
    const id = await create(attempt, ['/busybox', 'sh', '-c', script]);
    await kubelet('StartContainer', { id });
    return id;
  }
  return { id: podId, logs, create, run };
}

beforeAll(async () => {
  containerd = await startContainerd();
  runtime = runtimeOver(dialTo(containerd.socket), shell);
  const peer = { name: 'CRI', title: 'containerd', remedy: '' };
  const api = { origin: 'http://localhost', package: 'runtime.v1', messages: KUBELET_MESSAGES };
  grpc = grpcOver(peer, tunnelTo(peer, dialTo(containerd.socket)), api);
  image = `${containerd.registry}/busybox:latest`;
  await eventually(() => runtime.pods());
});
afterAll(async () => {
  try {
    for (const { id } of await runtime.pods()) await runtime.removePod(id);
  } finally {
    runtime.close();
    grpc.close();
    await containerd.stop();
  }
});

test('the runtime gives its name and version', async () => {
  expect(await runtime.version()).toEqual({ name: 'containerd', version: expect.stringMatching(/^v?1\.7\./) });
});

test('containerd says which cgroup driver it uses, and where it looks for CNI plugins', async () => {
  expect(await runtime.settings()).toEqual({ systemdCgroup: false, pluginFolders: ['/usr/lib/cni'] });
});

test('an image is there once it is pulled', async () => {
  expect(await runtime.hasImage(image)).toBe(false);
  await runtime.pull(image);
  expect(await runtime.hasImage(image)).toBe(true);
});

test('a failed pull names the image and the cause', async () => {
  await expect(runtime.pull(`${containerd.registry}/missing:latest`)).rejects.toMatchObject({
    kind: 'transient',
    problems: [{ name: 'ImagePull', reason: expect.stringMatching(/could not pull \S+missing:latest: .*not found/) }],
  });
});

test('pods are selected by label, and come newest first, as do their containers', async () => {
  const before = Date.now();
  const old = await runPod('etcd');
  await kubelet('StopPodSandbox', { id: old.id });
  const [other, pod] = [await runPod('other'), await runPod('etcd')];
  const [exited, running] = [await pod.run(0, 'exit 1'), await pod.run(1, 'exec /busybox sleep 3600')];
  const created = await pod.create(2, ['/busybox']);
  const createdAt = expect.toSatisfy((time) => time >= before && time <= Date.now());
  const common = { name: 'etcd', namespace: 'kube-system', annotations: { hash: 'abc' } };
  const containers = [
    { id: created, name: 'main', state: 'created', attempt: 2, createdAt },
    { id: running, name: 'main', state: 'running', attempt: 1, createdAt },
    { id: exited, name: 'main', state: 'exited', attempt: 0, createdAt },
  ];
  await eventually(async () =>
    expect(await runtime.pods({ component: 'etcd' })).toEqual([
      { ...common, id: pod.id, ready: true, containers },
      { ...common, id: old.id, ready: false, containers: [] },
    ]),
  );

  await runtime.removePod(pod.id);
  await runtime.removePod(pod.id);
  expect((await runtime.pods()).map(({ id }) => id)).toEqual([other.id, old.id]);
  expect(await runtime.log(running, 5)).toEqual([]);
});

test('a log has the last lines as they were written, long ones too', async () => {
  const pod = await runPod('talker');
  const id = await pod.run(0, '{ echo early; echo "  naïve  "; echo; printf "%040000d\\n" 7; echo last; } >&2');
  await eventually(async () =>
    expect(await runtime.log(id, 4)).toEqual(['  naïve  ', '', '7'.padStart(40000, '0'), 'last']),
  );
  await rm(pod.logs, { recursive: true });
  expect(await runtime.log(id, 4)).toEqual([]);
});

test('the log of a container that could not start says why', async () => {
  const id = await (await runPod('broken')).create(0, ['/no-such-program']);
  await expect(kubelet('StartContainer', { id })).rejects.toThrow();
  expect(await runtime.log(id, 5)).toEqual([expect.stringContaining('/no-such-program')]);
});

test('a connection that drops during a call is replaced for the next', async () => {
  const link = unreliable(dialTo(containerd.socket));
  const client = runtimeOver(link.dial, shell);
  onTestFinished(client.close);
  await client.version();
  link.hang();
  const call = client.pods();
  setImmediate(link.drop);
  await expect(call).rejects.toMatchObject({ name: 'Failure', kind: 'transient' });
  expect(await client.version()).toMatchObject({ name: 'containerd' });
});

test("a containerd with CRI turned off, as Docker's package has it, is refused with the setting", async () => {
  const dockers = await startContainerd(['io.containerd.grpc.v1.cri']);
  const client = runtimeOver(dialTo(dockers.socket), shell);
  onTestFinished(() => dockers.stop().finally(client.close));
  await expect(client.version()).rejects.toMatchObject({
    kind: 'refused',
    problems: [{ remedy: expect.stringContaining('disabled_plugins') }],
  });
});
