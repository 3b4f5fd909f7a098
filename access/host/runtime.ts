// The container runtime, through CRI v1. Hosts need no crictl.
import { randomUUID } from 'node:crypto';
import { z } from 'zod';
import { Failure } from '../../cluster/problem.ts';
import type { Runtime } from '../host.ts';
import { GrpcFailure, grpcOver, NOT_FOUND, UNIMPLEMENTED } from '../net/grpc.ts';
import { type Peer, tunnelTo } from '../net/tunnel.ts';
import type { Dial, Shell } from '../transport.ts';
import { settingsIn } from './runtime-settings.ts';

const MESSAGES = `
  message VersionRequest {}
  message VersionResponse { string name = 2; string version = 3; }

  message StatusRequest { bool verbose = 1; }
message StatusResponse { map<string, string> info = 2; }

message PodFilter { map<string, string> labels = 3; }
  message PodMetadata { string name = 1; string uid = 2; string namespace = 3; }
  message Pod {
    string id = 1; PodMetadata metadata = 2; int32 state = 3; int64 createdAt = 4; map<string, string> annotations = 6;
  }
  message ListPodSandboxRequest { PodFilter filter = 1; }
  message ListPodSandboxResponse { repeated Pod pods = 1; }
  message Namespaces { int32 network = 1; }
  message PodSecurity { Namespaces namespaces = 1; }
  message LinuxPod { string cgroupParent = 1; PodSecurity security = 2; }
  message PodConfig { PodMetadata metadata = 1; LinuxPod linux = 8; }
  message RunPodSandboxRequest { PodConfig config = 1; }
  message RunPodSandboxResponse { string id = 1; }
  message StopPodSandboxRequest { string id = 1; }
  message StopPodSandboxResponse {}
  message RemovePodSandboxRequest { string id = 1; }
  message RemovePodSandboxResponse {}

  message ContainerMetadata { string name = 1; uint32 attempt = 2; }
  message Container {
    string id = 1; string podId = 2; ContainerMetadata metadata = 3; int32 state = 6; int64 createdAt = 7;
  }
  message ListContainersRequest {}
  message ListContainersResponse { repeated Container containers = 1; }
  message StopContainerRequest { string id = 1; int64 graceSeconds = 2; }
  message StopContainerResponse {}
  message ContainerStatus { string message = 11; string logPath = 15; }
  message ContainerStatusRequest { string id = 1; }
  message ContainerStatusResponse { ContainerStatus status = 1; }

  message Image { string name = 1; }
  message ImageStatusRequest { Image image = 1; }
  message ImageStatusResponse { Image image = 1; }
  message Login { string username = 1; string password = 2; }
  message PullImageRequest { Image image = 1; Login login = 2; }
  message PullImageResponse {}
`;

const POD_READY = 0;
const HOST_NETWORK = 2;
const CONTAINER_STATES = ['created', 'running', 'exited'] as const;

const CALL_MS = 15_000;
const STOP_MS = 2 * 60_000;
const PULL_MS = 15 * 60_000;
/** A long line is stored as several records, so more records are read than lines are wanted. */
const SPARE_RECORDS = 64;

const nanoseconds = z.string().transform(BigInt);
const nothing = z.object({});
const versionReply = z.object({ name: z.string(), version: z.string() });
const podsReply = z.object({
  pods: z.array(
    z.object({
      id: z.string(),
      metadata: z.object({ name: z.string(), namespace: z.string() }),
      state: z.number(),
      createdAt: nanoseconds,
      annotations: z.record(z.string(), z.string()),
    }),
  ),
});
const containersReply = z.object({
  containers: z.array(
    z.object({
      id: z.string(),
      podId: z.string(),
      metadata: z.object({ name: z.string(), attempt: z.number() }),
      state: z.number(),
      createdAt: nanoseconds,
    }),
  ),
});
const statusReply = z.object({ status: z.object({ message: z.string(), logPath: z.string() }) });
const infoReply = z.object({ info: z.record(z.string(), z.string()) });
const imageReply = z.object({ image: nothing.nullable() });

const PEER: Peer = {
  name: 'CRI',
  title: 'The container runtime',
  remedy: 'Check that the runtime is running, and read its journal: journalctl -u containerd (or crio).',
};

const newestFirst = (a: { createdAt: bigint }, b: { createdAt: bigint }) => Number(b.createdAt - a.createdAt);

function unlessGone(error: unknown): undefined {
  if (error instanceof GrpcFailure && error.code === NOT_FOUND) return undefined;
  throw error;
}

/** A start that was cancelled half-way leaves a task that containerd's CRI plugin takes for ended. */
function explainLostTask(error: unknown): never {
  if (!(error instanceof GrpcFailure && error.words.includes('cannot delete running task'))) throw error;
  const remedy = 'Run `systemctl restart containerd` on the host, which stops no pod. Then retry.';
  throw new Failure('transient', { name: PEER.name, reason: error.message, remedy });
}

export function runtimeOver(dial: Dial, shell: Shell): Runtime & { close(): void } {
  const api = { origin: 'http://localhost', package: 'runtime.v1', messages: MESSAGES };
  const grpc = grpcOver(PEER, tunnelTo(PEER, dial), api);

  async function call<T>(method: string, request: Record<string, unknown>, reply: z.ZodType<T>, timeoutMs = CALL_MS) {
    try {
      return await grpc.call({ method, request, timeoutMs }, reply);
    } catch (error) {
      if (!(error instanceof GrpcFailure && error.code === UNIMPLEMENTED)) throw error;
      throw new Failure('refused', {
        name: PEER.name,
        reason: `The container runtime does not serve CRI v1: ${error.words}`,
        remedy:
          'Take "cri" out of disabled_plugins in /etc/containerd/config.toml and restart containerd (1.6 or later).',
      });
    }
  }

  async function removeSandbox(id: string): Promise<void> {
    await call('RuntimeService/StopPodSandbox', { id }, nothing, STOP_MS).catch(unlessGone);
    await call('RuntimeService/RemovePodSandbox', { id }, nothing, STOP_MS).catch(unlessGone).catch(explainLostTask);
  }

  return {
    version: () => call('RuntimeService/Version', {}, versionReply),

    settings: async () => settingsIn((await call('RuntimeService/Status', { verbose: true }, infoReply)).info.config),

    async pods(labels = {}) {
      // Containers do not carry their pod's labels, so they are matched to it here.
      const [{ pods }, { containers }] = await Promise.all([
        call('RuntimeService/ListPodSandbox', { filter: { labels } }, podsReply),
        call('RuntimeService/ListContainers', {}, containersReply),
      ]);
      containers.sort(newestFirst);
      return pods.sort(newestFirst).map((pod) => ({
        id: pod.id,
        ...pod.metadata,
        ready: pod.state === POD_READY,
        annotations: pod.annotations,
        containers: containers
          .filter(({ podId }) => podId === pod.id)
          .map(({ id, metadata, state, createdAt }) => ({
            id,
            ...metadata,
            state: CONTAINER_STATES[state] ?? 'unknown',
            createdAt: Number(createdAt / 1_000_000n),
          })),
      }));
    },

    async log(id, lines) {
      const reply = await call('RuntimeService/ContainerStatus', { id }, statusReply).catch(unlessGone);
      if (!reply || lines < 1) return [];
      const { logPath, message } = reply.status;
      const args = [logPath, String(lines + SPARE_RECORDS)];
      const tail = await shell.run('[ ! -e "$1" ] || tail -n "$2" -- "$1"', args, { timeoutMs: CALL_MS });
      const log = logLines(tail.toString());
      // A container that never started wrote nothing, and only the runtime knows why.
      return log.length === 0 && message ? [message] : log.slice(-lines);
    },

    async hasImage(name) {
      return (await call('ImageService/ImageStatus', { image: { name } }, imageReply)).image !== null;
    },

    async pull(name, login) {
      try {
        await call('ImageService/PullImage', { image: { name }, ...(login && { login }) }, nothing, PULL_MS);
      } catch (error) {
        if (!(error instanceof GrpcFailure)) throw error;
        throw new Failure(error.kind, {
          name: 'ImagePull',
          reason: `The container runtime could not pull ${name}: ${error.words}`,
          remedy:
            'Check imageRepository, registries and proxy in the cluster file. On a closed network, set artifacts.bundle.',
        });
      }
    },

    async removePod(id, graceSeconds = 0) {
      if (graceSeconds > 0) {
        const { containers } = await call('RuntimeService/ListContainers', {}, containersReply);
        const stops = containers
          .filter(({ podId }) => podId === id)
          .map((each) =>
            call('RuntimeService/StopContainer', { id: each.id, graceSeconds }, nothing, STOP_MS + graceSeconds * 1000),
          );
        await Promise.all(stops.map((stop) => stop.catch(unlessGone)));
      }
      await removeSandbox(id);
    },

    async trySandbox() {
      const metadata = { name: 'slipway-trial', uid: randomUUID(), namespace: 'kube-system' };
      const linux = { cgroupParent: 'system.slice', security: { namespaces: { network: HOST_NETWORK } } };
      const request = { config: { metadata, linux } };
      const { id } = await call('RuntimeService/RunPodSandbox', request, z.object({ id: z.string() }), STOP_MS);
      // The kubelet removes a sandbox that it does not know, and may be at it already.
      await removeSandbox(id).catch(() => undefined);
    },

    close: () => grpc.close(),
  };
}

/** Reads records of the form `TIME STREAM TAG TEXT`. The tag P says that the stream's next record goes on with the line. */
export function logLines(records: string): string[] {
  const lines: string[] = [];
  const partial = new Map<string, string>();
  for (const record of records.split('\n').filter(Boolean)) {
    const [, stream = '', tag, text = record] = /^\S+ (stdout|stderr) ([FP])\S* ?(.*)$/s.exec(record) ?? [];
    const line = (partial.get(stream) ?? '') + text;
    partial.delete(stream);
    if (tag === 'P') partial.set(stream, line);
    else lines.push(line);
  }
  return [...lines, ...partial.values()];
}
