// Where a host's software comes from.
import { isSameEntry, portableFiles } from './managed-files.ts';
import { Failure } from './problem.ts';
import { type Artifact, type ProgramRelease, RUNTIME_PROGRAMS, type RuntimeProgram } from './sources.ts';
import type { Node, Role, Settings } from './spec.ts';
import { imagesOf } from './versions.ts';

export type ProgramName = RuntimeProgram | 'kubelet';

const GITHUB = 'https://github.com';

/** The static build of containerd, because the other needs a newer C library than RHEL 9 has. */
export const UPSTREAM: Record<RuntimeProgram, { version: string; source: string }> = {
  containerd: {
    version: '2.3.5',
    source: `${GITHUB}/containerd/containerd/releases/download/v{version}/containerd-static-{version}-linux-{arch}.tar.gz`,
  },
  runc: { version: '1.4.3', source: `${GITHUB}/opencontainers/runc/releases/download/v{version}/runc.{arch}` },
  cniPlugins: {
    version: '1.9.1',
    source: `${GITHUB}/containernetworking/plugins/releases/download/v{version}/cni-plugins-linux-{arch}-v{version}.tgz`,
  },
};

/** Where a program comes from if there is no bundle. */
export function releaseOfProgram(settings: Settings, name: ProgramName): Required<ProgramRelease> {
  if (name === 'kubelet') return { ...settings.kubeletArtifact, version: settings.version };
  const given = settings.artifacts?.[name];
  const { source, version } = UPSTREAM[name];
  return { source: given?.source ?? source, checksums: given?.checksums ?? {}, version: given?.version ?? version };
}

export const isLocal = ({ source }: Pick<Artifact, 'source'>) => !/^https?:\/\//i.test(source);

export const sourceOf = ({ source }: Artifact, version: string, arch: string) =>
  source.replaceAll('{version}', version).replaceAll('{arch}', arch);

/** Those that Kubernetes itself runs on a host, apart from the sandbox's. */
export function systemImagesOf(settings: Settings, role: Role): string[] {
  const images = imagesOf(settings);
  const { etcd, proxy, dns } = settings.kubeadm;
  const controlPlane = [images['kube-apiserver'], images['kube-controller-manager'], images['kube-scheduler']];
  return [
    ...(role === 'control-plane' ? [...(etcd.external ? [] : [images.etcd]), ...controlPlane] : []),
    ...(proxy.disabled ? [] : [images['kube-proxy']]),
    // A drain may send CoreDNS to any host.
    ...(dns.disabled ? [] : [images.coredns]),
  ];
}

/** All that a host must have where nothing can be pulled. */
export function allImagesOf(settings: Settings, { role }: Pick<Node, 'role'>): string[] {
  return [imagesOf(settings).pause, ...systemImagesOf(settings, role), ...(settings.artifacts?.images ?? [])];
}

/** Going on without it would take the password off every host. */
function noLogin(what: string): never {
  const reason = `The worker's cluster file has no login for ${what}.`;
  throw new Failure('refused', { name: 'WorkerFiles', reason, remedy: 'Add it there, and retry.' });
}

/** `settings`, with the files and secrets of the machine that has `own`. A URL means the same everywhere. */
export function relocated(settings: Settings, own: Settings): Settings {
  const moved = <A extends Artifact>(artifact: A, name: ProgramName): A => {
    const { source, checksums } = releaseOfProgram(own, name);
    return isLocal(artifact) ? { ...artifact, source, checksums: { ...checksums, ...artifact.checksums } } : artifact;
  };
  const { artifacts, proxy, registries } = structuredClone(settings);
  for (const name of RUNTIME_PROGRAMS) if (artifacts?.[name]) artifacts[name] = moved(artifacts[name], name);
  if (artifacts?.bundle) artifacts.bundle = own.artifacts?.bundle ?? artifacts.bundle;
  // A password of this machine goes only where this machine's own file sends it.
  if (proxy?.login) {
    const same = proxy.variables.HTTPS_PROXY === own.proxy?.variables.HTTPS_PROXY;
    proxy.login = (same ? own.proxy?.login : undefined) ?? noLogin('this proxy');
  }
  for (const registry of registries ?? []) {
    registry.login &&= own.registries?.find(({ name }) => name === registry.name)?.login ?? noLogin(registry.name);
  }
  const files = settings.files?.map((file) => ({
    ...file,
    source: own.files?.find((each) => isSameEntry(each, file))?.source,
  }));
  return {
    ...settings,
    kubeletArtifact: moved(settings.kubeletArtifact, 'kubelet'),
    artifacts,
    proxy,
    registries,
    files,
  };
}

/** The same on every machine: without local paths, and without the places of secrets. */
export function withoutPaths(settings: Settings): object {
  const { kubeletArtifact, artifacts, proxy, registries } = settings;
  const release = (given?: ProgramRelease) => (given && isLocal(given) ? { ...given, source: undefined } : given);
  return {
    ...settings,
    files: portableFiles(settings),
    kubeletArtifact: isLocal(kubeletArtifact) ? kubeletArtifact.checksums : kubeletArtifact,
    ...(artifacts && {
      artifacts: {
        ...Object.fromEntries(RUNTIME_PROGRAMS.map((name) => [name, release(artifacts[name])])),
        bundle: artifacts.bundle !== undefined,
        images: artifacts.images,
      },
    }),
    ...(proxy && { proxy: { ...proxy, login: proxy.login?.username } }),
    ...(registries && { registries: registries.map((each) => ({ ...each, login: each.login?.username })) }),
  };
}
