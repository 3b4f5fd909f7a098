// kubeadm's ConfigMaps as documents of a cluster file.
import { homedir } from 'node:os';
import { Document, parse } from 'yaml';
import { z } from 'zod';
import type { KubeadmCluster } from '../../cluster/adoption.ts';
import { isObject, type JsonObject } from '../../cluster/json.ts';
import type { Problem } from '../../cluster/problem.ts';
import type { Settings } from '../../cluster/spec.ts';
import { InvalidFile } from '../../config/diagnostic.ts';
import { type ParsedFile, parseFile } from '../../config/parse.ts';
import { kubeProxyObjects } from '../../render/kube-proxy.ts';
import { kubeletConfiguration } from '../../render/kubelet.ts';
import { beyond, setFields } from '../../render/reverse/components.ts';

/** YAML 1.1, so that words such as `no` are quoted for kubeadm too. */
export const textOf = (document: object) =>
  new Document(document, { version: '1.1', aliasDuplicateObjects: false }).toString({
    lineWidth: 0,
    directives: false,
  });

export function parseText(text: string): ParsedFile {
  return parseFile(text, { file: 'cluster.yaml', home: homedir(), listFiles: () => [], readText: () => undefined });
}

/** kubeadm takes any word for a clusterName, and a cluster file only a DNS label that starts with a letter. */
export function nameFrom(clusterName: string): string {
  const words = clusterName.toLowerCase().match(/[a-z0-9]+/g) ?? [];
  const name = [...(/^[a-z]/.test(words[0] ?? '') ? [] : ['cluster']), ...words].join('-');
  return name.slice(0, 63).replace(/-$/, '');
}

const read = (text = '{}'): JsonObject => z.record(z.string(), z.json()).parse(parse(text, { version: '1.1' }));
const headOf = ({ apiVersion, kind }: JsonObject) => ({ apiVersion, kind });

/** Leaves out the fields that a cluster file would refuse, and says which. */
function accepted(document: JsonObject, ahead: JsonObject[], left: Problem[]): JsonObject {
  try {
    parseText([...ahead, document].map(textOf).join('---\n'));
    return document;
  } catch (error) {
    // Without its version, nothing else about the cluster can be judged.
    if (!(error instanceof InvalidFile) || error.diagnostics.some(({ field }) => /^(kubernetesVersion)?$/.test(field)))
      throw error;
    const rest = new Document(document);
    for (const { field, message, fix } of error.diagnostics) {
      rest.deleteIn(field.replace(/\[.*/, '').split('.'));
      const reason = `${z.string().parse(document.kind)}'s ${field} is left out: ${message}`;
      left.push({ name: 'Unrepresented', reason, remedy: fix });
    }
    return read(String(rest));
  }
}

function proxyDefaults(settings: Settings): JsonObject {
  const data = kubeProxyObjects(settings, { host: 'localhost', port: 6443 }).find(
    ({ kind }) => kind === 'ConfigMap',
  )?.data;
  return read(z.object({ 'config.conf': z.string() }).parse(data)['config.conf']);
}

/** An addon that kubeadm does not manage is turned off in them, so it keeps its owner. */
export function documentsOf({ documents, addons }: KubeadmCluster) {
  const left: Problem[] = [];
  const found = read(documents.cluster);
  const skipPhases = [...(addons.coredns ? [] : ['addon/coredns']), ...(addons.kubeProxy ? [] : ['addon/kube-proxy'])];
  const set = Object.entries(found).filter(([, value]) => !isObject(value) || Object.keys(value).length > 0);
  const configuration = accepted({ ...headOf(found), ...Object.fromEntries(set) }, [], left);
  const { settings } = parseText(textOf(configuration));
  const components = [
    { config: setFields(read(documents.kubelet), false), defaults: kubeletConfiguration(settings) },
    { config: setFields(read(documents.kubeProxy), true), defaults: proxyDefaults(settings) },
  ].flatMap(({ config, defaults }) => {
    const own = beyond(config, defaults);
    return Object.keys(own).length > 0 ? [accepted({ ...headOf(config), ...own }, [configuration], left)] : [];
  });
  return {
    left,
    /** `port` is that of the API servers. */
    text(port = 6443): string {
      const init = {
        ...(port !== 6443 && { localAPIEndpoint: { bindPort: port } }),
        ...(skipPhases.length > 0 && { skipPhases }),
      };
      const inits = Object.keys(init).length > 0 ? [{ ...headOf(found), kind: 'InitConfiguration', ...init }] : [];
      return [configuration, ...inits, ...components].map(textOf).join('---\n');
    },
  };
}
