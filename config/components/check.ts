// Judges what the components would be started with, so a flag counts the same from a document, a pool or a patch.
import { CA_CERT_DIRS } from '../../cluster/facts.ts';
import { waive } from '../../cluster/gates/preflight.ts';
import { canonical } from '../../cluster/json.ts';
import { groupedBy } from '../../cluster/lists.ts';
import { filesOn } from '../../cluster/managed-files.ts';
import { CONTAINERD_SOCKET } from '../../cluster/preparation.ts';
import type { Problem } from '../../cluster/problem.ts';
import { isControlPlane } from '../../cluster/site.ts';
import { type Component, componentsOf, type HostSpec, type Node, type Settings } from '../../cluster/spec.ts';
import { etcdVersionOf, minorOf } from '../../cluster/versions.ts';
import { hostConfiguration } from '../../render/kubelet.ts';
import { flagsOf, inputFlagsOf, mountOf } from '../../render/pod-flags.ts';
import { staticPod } from '../../render/static-pods.ts';
import { ignoredKubeletFields, kubeletObjections, kubeProxyObjections } from './configuration.ts';
import { kubeletFieldObjections, podFieldObjections } from './fields.ts';
import { apiServerObjections, etcdObjections, flagObjections, objectIf, type Objection } from './flags.ts';

/** The image's own, which a flag may name. */
const IN_THE_IMAGE = /^\/(dev\/|etc\/ssl\/certs\/)/;

function podObjections(component: Component, settings: Settings, node: Node): Objection[] {
  const pod = staticPod(component, settings, node);
  const flags = flagsOf(pod);
  const minor = minorOf(component === 'etcd' ? etcdVersionOf(settings) : settings.version);
  const mounting = component === 'etcd' ? 'a patch' : 'extraVolumes';
  return [
    ...flagObjections(component, minor, flags),
    ...(component === 'etcd' ? etcdObjections(minor, flags) : []),
    ...(component === 'kube-apiserver'
      ? apiServerObjections(flags, /"livenessProbe":{[^}]*"httpGet"/.test(canonical(pod)))
      : []),
    ...inputFlagsOf(pod).flatMap(({ name, value }) =>
      objectIf(
        !mountOf(pod, value) && !IN_THE_IMAGE.test(value),
        `cannot read ${value} for --${name}, as it is not mounted in its pod`,
        `List it under files with usedBy: [${component}], or mount it with ${mounting}.`,
      ),
    ),
    ...podFieldObjections(pod),
  ];
}

/** By the program and its release. A field that only a release on the way ignores does no harm. */
function objectionsOn(settings: Settings, node: Node, isLast: boolean): [string, Objection[]][] {
  const { version, kubeadm } = settings;
  const minor = minorOf(version);
  const config = hostConfiguration(settings, node);
  const kubelet = [
    ...flagObjections('kubelet', minor, node.kubeletArgs),
    ...kubeletObjections(minor, config, node.kubeletArgs),
    ...kubeletFieldObjections(config),
    ...(isLast ? ignoredKubeletFields(minor, config) : []),
  ];
  return [
    ...(isControlPlane(node) ? componentsOf(settings) : []).map((component): [string, Objection[]] => [
      `${component} ${component === 'etcd' ? etcdVersionOf(settings) : version}`,
      podObjections(component, settings, node),
    ]),
    [`The kubelet ${version}`, kubelet],
    [`kube-proxy ${version}`, kubeadm.proxy.disabled ? [] : kubeProxyObjections(minor, settings.kubeProxy)],
  ];
}

/** `hops` are the releases of an upgrade. It needs no host: nothing that is judged depends on a host's facts. */
export function checkComponents(
  { settings, hosts }: { settings: Settings; hosts: HostSpec[] },
  hops: string[],
  ignore: string[],
): { errors: Problem[]; warnings: Problem[] } {
  const kinds = groupedBy(hosts, (host) => {
    const { role, patches, kubeletArgs, ignorePreflightErrors } = host;
    return canonical([
      role,
      patches,
      kubeletArgs,
      ignorePreflightErrors,
      filesOn(settings, host).map(({ path }) => path),
    ]);
  });
  const judged = kinds.map(([host]) => {
    const node: Node = {
      ...host,
      name: host.name ?? 'node',
      criSocket: host.criSocket ?? CONTAINERD_SOCKET,
      arch: 'amd64',
      caCertDirs: CA_CERT_DIRS,
      systemdResolved: false,
    };
    const found = [...new Set([...hops, settings.version])].flatMap((version) =>
      objectionsOn({ ...settings, version }, node, version === settings.version),
    );
    const findings = found.flatMap(([who, objections]) =>
      objections.map(
        ([what, remedy]) =>
          ({
            name: 'ComponentSettings',
            reason: `${who} ${what}.`,
            remedy,
            severity: 'error',
            waivable: true,
          }) as const,
      ),
    );
    return { host, ...waive(findings, [...ignore, ...host.ignorePreflightErrors]) };
  });
  /** One that only some hosts have names the first of them. */
  const merged = (key: 'errors' | 'warnings') =>
    groupedBy(
      judged.flatMap((each) => each[key].map((problem) => ({ problem, host: each.host }))),
      ({ problem }) => problem.reason,
    ).map((group) => {
      const [{ problem, host }] = group;
      const peers = problem.reason.startsWith('The kubelet') ? kinds : kinds.filter(([each]) => isControlPlane(each));
      return group.length < peers.length
        ? { ...problem, reason: `${problem.reason.slice(0, -1)}, as on ${host.name ?? host.address}.` }
        : problem;
    });
  return { errors: merged('errors'), warnings: merged('warnings') };
}
