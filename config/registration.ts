// An Init- or JoinConfiguration describes one node. Here it is split into defaults for many hosts, and the few
// things that can be true of only one.
import { canonicalIp, isIp, subnetsOf } from '../cluster/net.ts';
import type { Argument, HostSpec } from '../cluster/spec.ts';
import { checkKubeletArguments } from './arguments.ts';
import type { Traits } from './cluster-document.ts';
import type { FileContext } from './context.ts';
import { type Located, type Place, quoted } from './diagnostic.ts';
import { nodeName } from './formats.ts';
import type { InitDocument, JoinDocument } from './kubeadm-documents.ts';
import { readPatchDirectory } from './patches.ts';

/** Kubelet flags that identify a node. `hostname-override` is another, and is read as its name. */
export const IDENTITY_FLAGS = ['node-ip', 'provider-id'];

export interface Registration {
  traits: Traits;
  bindPort?: number;
  imagePullPolicy?: HostSpec['imagePullPolicy'];
  /** For the one host that has the name or one of the addresses. */
  identity: { name?: string; addresses: string[]; kubeletArgs: Argument[] };
  place: Place;
}

export function lowerCaseName(name: string, place: Place): string {
  const lower = name.toLowerCase();
  if (lower !== name) {
    place.warn(
      `Node names are lower case, so this node is ${lower}. A cloud provider may choose its own name.`,
      `Write ${lower}.`,
    );
  }
  return lower;
}

export function readRegistration(
  { value, place }: Located<InitDocument & JoinDocument>,
  version: string,
  context: FileContext,
): Registration {
  const {
    name,
    kubeletExtraArgs = [],
    taints,
    criSocket,
    ignorePreflightErrors,
    imagePullPolicy,
  } = value.nodeRegistration ?? {};
  const { advertiseAddress, bindPort } = value.localAPIEndpoint ?? value.controlPlane?.localAPIEndpoint ?? {};
  const argsPlace = place.at('nodeRegistration', 'kubeletExtraArgs');
  checkKubeletArguments(kubeletExtraArgs, version, argsPlace);
  const argument = (name: string) => kubeletExtraArgs.findLast((argument) => argument.name === name)?.value;

  const override = argument('hostname-override');
  const givenName = name ?? nodeName.safeParse(override).data;
  if (override !== undefined && override.trim().toLowerCase() !== givenName?.toLowerCase()) {
    argsPlace.error(
      `hostname-override ${quoted(override)} is not this node's name.`,
      'Give the name in nodeRegistration.name alone.',
    );
  }
  const addresses = [advertiseAddress ?? '', ...subnetsOf(argument('node-ip'))].filter(isIp).map(canonicalIp);
  const shared = kubeletExtraArgs.filter(({ name }) => name !== 'hostname-override' && !IDENTITY_FLAGS.includes(name));
  const directory = value.patches?.directory;
  return {
    traits: {
      kubeletArgs: shared,
      taints: taints?.map(({ timeAdded, ...taint }) => taint),
      patches: directory === undefined ? [] : readPatchDirectory(directory, place.at('patches', 'directory'), context),
      criSocket,
      ignorePreflightErrors,
    },
    bindPort: bindPort === 0 ? undefined : bindPort,
    imagePullPolicy,
    identity: {
      name: givenName === undefined ? undefined : lowerCaseName(givenName, place.at('nodeRegistration', 'name')),
      addresses: addresses.filter((address) => address !== '0.0.0.0' && address !== '::'),
      kubeletArgs: kubeletExtraArgs.filter(({ name }) => IDENTITY_FLAGS.includes(name)),
    },
    place,
  };
}

/** What workers take from InitConfiguration when they have no JoinConfiguration: nothing that is about its role. */
export function forWorkers({ traits, imagePullPolicy, place }: Registration): Registration {
  const { criSocket, ignorePreflightErrors } = traits;
  return {
    traits: { criSocket, ignorePreflightErrors },
    imagePullPolicy,
    identity: { addresses: [], kubeletArgs: [] },
    place,
  };
}

/** An address is the better evidence, so it is tried on all hosts before the name. */
export function matchOf<Host extends { address: string; name?: string }>(
  { identity }: Registration,
  hosts: Host[],
): Host | undefined {
  return (
    hosts.find(({ address }) => identity.addresses.includes(address)) ??
    hosts.find(({ name }) => name !== undefined && name.toLowerCase() === identity.name)
  );
}
