// What `render` works from when it is given kubeadm's flags: the file that `init` would write, laid over the user's.
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import type { ComponentSettings, Settings } from '../cluster/spec.ts';
import { mergeArguments } from './host.ts';
import type { InitFlags } from './init-flags.ts';
import { clusterFileFromFlags } from './init.ts';
import { type Diagnostic, InvalidFile, loadFile, type ParsedFile } from './load.ts';

type Source = Pick<ParsedFile, 'settings' | 'hostFor'>;

/** Through a file, so that `--patches` is read exactly as a file's own folder is. */
async function loadFlags(flags: InitFlags): Promise<ParsedFile> {
  const text = clusterFileFromFlags({ ...flags, patches: flags.patches && resolve(flags.patches) });
  const folder = await mkdtemp(join(tmpdir(), 'slipway-'));
  const path = join(folder, 'flags.yaml');
  const unplaced = (fault: Diagnostic) => (fault.file === path ? { ...fault, file: '', line: 0, column: 0 } : fault);
  try {
    await writeFile(path, text);
    const loaded = await loadFile(path);
    return { ...loaded, warnings: loaded.warnings.map(unplaced) };
  } catch (error) {
    throw error instanceof InvalidFile ? new InvalidFile(error.diagnostics.map(unplaced)) : error;
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

/** The file's values for the flags that were left out, so that the mixture is checked as a whole. */
function flagsOf({ version, network, kubeadm }: Settings): InitFlags {
  const { controlPlaneEndpoint, imageRepository, certificatesDir: certDir, networking } = kubeadm;
  const { podSubnet: podNetworkCidr, serviceSubnet: serviceCidr, dnsDomain: serviceDnsDomain } = networking;
  const subnets = { podNetworkCidr, serviceCidr, serviceDnsDomain };
  return { kubernetesVersion: version, network, controlPlaneEndpoint, imageRepository, certDir, ...subnets };
}

function withArguments<T extends ComponentSettings>(file: T, { extraArgs }: ComponentSettings): T {
  return { ...file, extraArgs: mergeArguments(file.extraArgs, extraArgs) };
}

function overlaid(file: Settings, { version, network, kubeadm: given }: Settings): Settings {
  const { kubeadm: own } = file;
  const { controlPlaneEndpoint, imageRepository, certificatesDir, networking } = given;
  const certSANs = [...own.apiServer.certSANs, ...given.apiServer.certSANs];
  const kubeadm = {
    ...own,
    ...{ controlPlaneEndpoint, imageRepository, certificatesDir, networking },
    // Of the flags, only the gate PublicKeysECDSA sets it.
    ...(given.encryptionAlgorithm === 'ECDSA-P256' && { encryptionAlgorithm: given.encryptionAlgorithm }),
    featureGates: { ...own.featureGates, ...given.featureGates },
    apiServer: { ...withArguments(own.apiServer, given.apiServer), certSANs },
    controllerManager: withArguments(own.controllerManager, given.controllerManager),
    scheduler: withArguments(own.scheduler, given.scheduler),
  };
  return { ...file, version, network, kubeadm };
}

/** `flags` names the host by `apiserverAdvertiseAddress`. Rejects with `InvalidFile`, whose diagnostics name flags. */
export async function withFlags(
  file: Source | undefined,
  flags: InitFlags,
): Promise<Source & Pick<ParsedFile, 'warnings'>> {
  const all = { ...(file && flagsOf(file.settings)), ...flags };
  const given = await loadFlags(all);
  // `init` writes a podSubnet in any case, and kubeadm only where it is given one.
  if (all.podNetworkCidr === undefined && given.settings.network === 'none')
    delete given.settings.kubeadm.networking.podSubnet;
  // As kubeadm would write it.
  if (!file)
    return {
      hostFor: given.hostFor,
      warnings: given.warnings,
      settings: { ...given.settings, encryptSecrets: undefined },
    };
  return {
    settings: overlaid(file.settings, given.settings),
    warnings: given.warnings,
    hostFor(name, address) {
      const [own, { bindPort, criSocket, patches }] = [file.hostFor(name, address), given.hostFor(name, address)];
      return {
        ...own,
        bindPort: flags.apiserverBindPort === undefined ? own.bindPort : bindPort,
        criSocket: criSocket ?? own.criSocket,
        patches: [...own.patches, ...patches],
      };
    },
  };
}
