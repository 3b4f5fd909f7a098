import { imageStore } from './images.ts';
import { systemLayers } from './system.ts';
import { aptInstall, kubernetesBin, kubernetesVersions, need } from './tools.ts';

/** The cached parts from which hosts are made. */
export interface Parts {
  layers: string[];
  imageStore: string;
  /** The folder of programs for each Kubernetes version. */
  releases: Record<string, string>;
}

export async function buildLab(): Promise<Parts> {
  await need('The lab', 'Linux', 'root', 'apt');
  await aptInstall('runc', 'haproxy', 'iproute2', 'openssh-client');
  const releases: Parts['releases'] = {};
  for (const version of kubernetesVersions) releases[version] = await kubernetesBin(version);
  return { layers: await systemLayers(), imageStore: await imageStore(), releases };
}
