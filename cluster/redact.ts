// What of a document or a file may be shown. A value is hidden unless its place is known to be public.
import { parse, parseAllDocuments, stringify } from 'yaml';
import { canonical, isObject, type Json, type JsonObject } from './json.ts';

export const HIDDEN = '(hidden)';
const CHANGED = '(hidden, changed)';

const words = (text: string) => new Set(text.trim().split(/\s+/));

/** Fields whose value is public in any object. */
const NAMING = words('apiVersion kind name namespace image imagePullPolicy version replicas');
/** More of them, in Kubernetes' own kinds. */
const PLUMBING = words(`
  accessModes add apiGroup apiGroups clusterIP concurrencyPolicy controller cpu dnsPolicy drop effect ephemeral-storage
  externalTrafficPolicy failurePolicy fieldPath group host hostname ingressClassName key matchPolicy maxSurge
  maxUnavailable medium memory minAvailable mountPath nodeName operations operator path pathType plural policyTypes port
  priorityClassName protocol provisioner reclaimPolicy resourceNames resources restartPolicy schedule scheme scope
  secretName serviceAccount serviceAccountName sideEffects singular storage storageClassName subPath targetPort
  topologyKey type verbs volumeBindingMode whenUnsatisfiable`);
const LABELS = words('labels matchLabels nodeSelector selector');
/** Fields that hold whatever their author likes, wherever they are. */
const FREE_FORM = words(`
  annotations binaryData data stringData parameters values httpHeaders staticPodURLHeader hooks patches patch
  bootstrapTokens certificateKey discovery`);
/** Documents of settings. Every other field of theirs is defined by Kubernetes or Slipway, and holds no secret. */
const SETTINGS = /^(slipway|kubeadm\.k8s\.io|kube(let|proxy)\.config\.k8s\.io)\//;
/** They take secrets only as files, so their flags are public. */
const COMPONENTS = words('etcd kube-apiserver kube-controller-manager kube-scheduler kube-proxy coredns');
/** Slipway's own, in kube-system. */
const CONFIG_MAPS = words('kubeadm-config kubelet-config kube-proxy coredns');

/** settings: public. builtin and custom: by the field's name. closed: hidden. */
type Zone = 'settings' | 'builtin' | 'custom' | 'closed';
type Hide = (value: Json, earlier: Json | undefined) => string;

function zoneOf({ apiVersion }: JsonObject): Zone {
  const type = typeof apiVersion === 'string' ? apiVersion : 'unknown.example/v1';
  if (SETTINGS.test(type)) return 'settings';
  return /^(\w+|\w+\/\w+|[\w.]+\.k8s\.io\/\w+)$/.test(type) ? 'builtin' : 'custom';
}

function zoneWithin(zone: Zone, field: string, holder: JsonObject, within: string): Zone {
  if (zone === 'closed' || FREE_FORM.has(field) || (field === 'value' && /^(env|extraEnvs)$/.test(within)))
    return 'closed';
  // No component has such a flag, so it was meant for something else.
  if (field === 'value' && typeof holder.name === 'string' && /(password|secret|token)$/.test(holder.name))
    return 'closed';
  if (LABELS.has(field) && (zone === 'builtin' || within === 'metadata')) return 'settings';
  const isComponent = within === 'containers' && typeof holder.name === 'string' && COMPONENTS.has(holder.name);
  return zone === 'builtin' && isComponent && /^(command|args)$/.test(field) ? 'settings' : zone;
}

function isPublic(value: Json, zone: Zone, field: string): boolean {
  if (value === null || value === '' || typeof value === 'boolean' || zone === 'settings') return true;
  if (zone === 'closed') return false;
  return NAMING.has(field) || (zone === 'builtin' && (typeof value === 'number' || PLUMBING.has(field)));
}

/** An item of a list is compared with the earlier one of its name, or else with an equal one. */
function counterpart(item: Json, earlier: Json | undefined): Json | undefined {
  const nameOf = (each: Json) => (isObject(each) && each.name !== undefined ? each.name : canonical(each));
  return Array.isArray(earlier) ? earlier.find((each) => nameOf(each) === nameOf(item)) : undefined;
}

function walk(value: Json, earlier: Json | undefined, zone: Zone, field: string, hide: Hide): Json {
  if (Array.isArray(value)) return value.map((item) => walk(item, counterpart(item, earlier), zone, field, hide));
  if (!isObject(value)) {
    if (isPublic(value, zone, field)) return value;
    const flag = zone === 'builtin' && typeof value === 'string' ? /^--[a-z][a-z.-]*(=|$)/.exec(value)?.[0] : undefined;
    return flag === value ? value : `${flag ?? ''}${hide(value, earlier)}`;
  }
  const fields = Object.entries(value).map(([key, inner]) => {
    const before = isObject(earlier) ? earlier[key] : undefined;
    return [key, inner === undefined ? undefined : walk(inner, before, zoneWithin(zone, key, value, field), key, hide)];
  });
  return Object.fromEntries(fields) as JsonObject;
}

function documentIn(text: Json | undefined): JsonObject | undefined {
  try {
    const document = (typeof text === 'string' ? parse(text, { logLevel: 'error' }) : undefined) as Json | undefined;
    return isObject(document) ? document : undefined;
  } catch {
    return undefined;
  }
}

function view(document: JsonObject, earlier: JsonObject | undefined, hide: Hide): Json {
  const shown = walk(document, earlier, zoneOf(document), '', hide);
  const { name, namespace } = isObject(document.metadata) ? document.metadata : {};
  const isOwn =
    document.kind === 'ConfigMap' && namespace === 'kube-system' && typeof name === 'string' && CONFIG_MAPS.has(name);
  if (!isOwn || !isObject(shown) || !isObject(shown.data) || !isObject(document.data)) return shown;
  for (const [key, text] of Object.entries(document.data)) {
    const [inner, before] = [documentIn(text), documentIn(isObject(earlier?.data) ? earlier.data[key] : undefined)];
    if (key === 'Corefile') shown.data[key] = text;
    else if (inner && zoneOf(inner) === 'settings') shown.data[key] = yamlOf(view(inner, before, hide));
  }
  return shown;
}

const yamlOf = (value: Json) => stringify(value, { lineWidth: 0, aliasDuplicateObjects: false, sortMapEntries: true });

/** A Kubernetes object or a document of settings, as YAML. With `earlier`, a hidden value says whether it has changed. */
export function redactDocument(document: JsonObject, earlier = document): string {
  return yamlOf(view(document, earlier, (value, before) => (value === before ? HIDDEN : CHANGED)));
}

/** The values of a document that are not public. */
export function privateValuesOf(document: JsonObject): string[] {
  const found: string[] = [];
  view(document, undefined, (value) => String(found.push(typeof value === 'string' ? value : canonical(value))));
  return found;
}

export function privateValuesIn(yaml: string): string[] {
  const documents = parseAllDocuments(yaml, { logLevel: 'silent' }).filter(({ errors }) => errors.length === 0);
  return documents
    .map((document) => document.toJS() as Json)
    .filter(isObject)
    .flatMap(privateValuesOf);
}

/** Shorter ones, such as `info`, are words of any message. */
const SHORTEST_SECRET = 6;

/** For text that may quote these values, as the API server does those that it rejects. */
export function withoutValues(text: string, values: string[]): string {
  const spellings = values.flatMap((value) => [value, JSON.stringify(value).slice(1, -1), ...value.split('\n')]);
  const long = spellings.filter((value) => value.trim().length >= SHORTEST_SECRET).sort((a, b) => b.length - a.length);
  return long.reduce((result, value) => result.replaceAll(value, HIDDEN), text);
}

const WORD = /[\p{L}\p{N}_.~%+/-]+/gu;
/** A number, a version, or an address with its prefix. */
const FIGURE = /^(v?\d{1,5}(\.\d{1,5})*(\/\d+|[a-z]{1,2})?)$/;
const KEY = /^[\s"-]*(?:(?:Environment|export)[= ]"?)?[A-Za-z][\w.-]*"?(?: ?= ?|: )/;

/**
 * A file of any form. `known` is what Slipway renders for it, with no secret in it. A line is cut at the first word that
 * is not from there, since whoever edited the file may have put anything in it. The name of a setting stays.
 */
function redactText(text: string, known: string, earlier = text): string {
  const [vocabulary, before] = [new Set(known.match(WORD)), new Set(earlier.split('\n'))];
  const isKnown = (word: string) => vocabulary.has(word) || FIGURE.test(word);
  const shown = text.split('\n').map((line) => {
    const from = KEY.exec(line)?.[0].length ?? 0;
    const stranger = [...line.matchAll(WORD)].find(
      ({ 0: word, index }) => index + word.length > from && !isKnown(word),
    );
    if (!stranger) return line;
    const start = Math.max(from, line.slice(0, stranger.index).search(/\S*$/));
    return `${line.slice(0, start)}${before.has(line) ? HIDDEN : CHANGED}`;
  });
  return shown.join('\n');
}

const KUBELET_FLAGS = /^KUBELET_KUBEADM_ARGS=.*\n?$/;

/** As `redactText`, but the kubelet's flags are shown, and a document of settings by its fields. */
export function redactFile(text: string, known: string, earlier = text): string {
  if (KUBELET_FLAGS.test(text) && !text.includes('--manifest-url-header')) return text;
  const [document, wanted] = [documentIn(text), documentIn(known)];
  const areSettings = document && wanted && [document, wanted].every((each) => zoneOf(each) === 'settings');
  return areSettings ? redactDocument(document, documentIn(earlier)) : redactText(text, known, earlier);
}
