// The kinds that can be described, under every name that kubectl takes for them.
import { refusal } from '../../cluster/problem.ts';

export const KINDS = {
  Node: { apiVersion: 'v1', plural: 'nodes', short: 'no', namespaced: false },
  Pod: { apiVersion: 'v1', plural: 'pods', short: 'po', namespaced: true },
  PersistentVolume: { apiVersion: 'v1', plural: 'persistentvolumes', short: 'pv', namespaced: false },
  PersistentVolumeClaim: { apiVersion: 'v1', plural: 'persistentvolumeclaims', short: 'pvc', namespaced: true },
  NetworkPolicy: { apiVersion: 'networking.k8s.io/v1', plural: 'networkpolicies', short: 'netpol', namespaced: true },
  Service: { apiVersion: 'v1', plural: 'services', short: 'svc', namespaced: true },
  ServiceAccount: { apiVersion: 'v1', plural: 'serviceaccounts', short: 'sa', namespaced: true },
  PodDisruptionBudget: { apiVersion: 'policy/v1', plural: 'poddisruptionbudgets', short: 'pdb', namespaced: true },
};
export type Kind = keyof typeof KINDS;

export interface Subject {
  kind: Kind;
  name: string;
  namespace?: string;
}

const isKind = (word: string): word is Kind => word in KINDS;
const ALL = Object.keys(KINDS).filter(isKind);
export const KIND_NAMES = ALL.map((kind) => `${kind.toLowerCase()} (${KINDS[kind].short})`).join(', ');

/** With or without the group, as in `pdb.policy` and `pdb.v1.policy`. */
function namesOf(kind: Kind): string[] {
  const { apiVersion, plural, short } = KINDS[kind];
  const [group, version] = apiVersion.split('/');
  const endings = version ? ['', `.${group}`, `.${version}.${group}`] : [''];
  return [kind.toLowerCase(), plural, short].flatMap((name) => endings.map((ending) => name + ending));
}

/** From `KIND NAME` or `KIND/NAME`. The namespace is `default` unless given, and is ignored for a kind that has none. */
export function subjectOf(words: string[], namespace = 'default'): Subject {
  const [word = '', name = '', ...rest] = words.flatMap((each) => each.split('/')).map((each) => each.trim());
  const kind = ALL.find((each) => namesOf(each).includes(word.toLowerCase()));
  if (!kind) {
    throw refusal(
      'Describe',
      `Slipway describes no kind ${JSON.stringify(word)}.`,
      `Choose from ${KIND_NAMES}, or use kubectl.`,
    );
  }
  if (rest.length > 0 || !/^[^\s%]{1,253}$/.test(name) || /^\.\.?$/.test(name)) {
    const where = KINDS[kind].namespaced ? ' -n NAMESPACE' : '';
    throw refusal('Describe', `Give the name of one ${kind}.`, `Write \`slipway describe ${word} NAME${where}\`.`);
  }
  // Only a budget's name may have capitals.
  const subject = { kind, name: kind === 'PodDisruptionBudget' ? name : name.toLowerCase() };
  if (!KINDS[kind].namespaced) return subject;
  const space = namespace.trim().toLowerCase();
  if (/^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/.test(space)) return { ...subject, namespace: space };
  throw refusal(
    'Describe',
    `${JSON.stringify(namespace)} cannot be a namespace.`,
    'Give up to 63 letters, digits and hyphens.',
  );
}
