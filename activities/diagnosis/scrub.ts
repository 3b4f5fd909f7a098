// Removes secrets from what is meant for strangers. It hides more than `redact`, whose reader owns the cluster.
import { parseAllDocuments, stringify } from 'yaml';
import { redact } from '../../cluster/redact.ts';

const HIDDEN = '(hidden)';
const SECRET_WORD = String.raw`(?:pass(?:word|wd|phrase)?|secret|token|credentials?|auth|key-data|(?:api|access|private|certificate|encryption)[-_]?key)`;
/** A name that ends otherwise, such as `token-auth-file` or `secretName`, only says where a secret is. */
const SECRET_NAME = new RegExp(`${SECRET_WORD}s?$`, 'i');
const VALUE = String.raw`(?!(?:true|false)\b)(?:\\?"[^"\n]*"|'[^'\n]*'|\S+)`;

const PATTERNS: [RegExp, string][] = [
  // A log's tail may begin in the middle of a key, and a prefix on each line may hide where one begins.
  [/^(?:(?!-----BEGIN)[\s\S])*?-----END [A-Z ]*PRIVATE KEY-----/, HIDDEN],
  [/LS0tLS1CRUdJTi[\w+/=]+|AGE-SECRET-KEY-\w+/g, HIDDEN],
  [/\b(Bearer|Basic) +[\w.~+/=-]{8,}/g, `$1 ${HIDDEN}`],
  [/(:\/\/)[^\s/]+@/g, `$1${HIDDEN}@`],
  [/(:\/\/[^\s?"']{1,2000}\?)(?!timeout=\w+["\s])[^\s"']+/g, `$1${HIDDEN}`],
  [new RegExp(String.raw`(${SECRET_WORD}\\?["']?(?:=|: +|:(?=\\?["'])))${VALUE}`, 'gi'), `$1${HIDDEN}`],
  [new RegExp(String.raw`((?<![\w-])--[\w-]*${SECRET_WORD} +)(?!-)${VALUE}`, 'gi'), `$1${HIDDEN}`],
  // An environment variable, in a diff or as the kubelet logs a container.
  [/(^[ +-]*value: ).*/gm, `$1${HIDDEN}`],
  [/(EnvVar\{Name:\w+,Value:).*?(?=,ValueFrom:|$)/gm, `$1${HIDDEN}`],
];

export function scrubText(text: string): string {
  return redact(PATTERNS.reduce((result, [pattern, replacement]) => result.replace(pattern, replacement), text));
}

/** Lines are cut last, so that no secret is cut out of its pattern. */
export function scrubLines(lines: string[], width: number): string[] {
  if (lines.length === 0) return [];
  return scrubText(lines.join('\n'))
    .split('\n')
    .map((line) => line.slice(0, width));
}

/** Fields that hold whatever their author likes: scripts, a chart's values, a Secret's data and HTTP headers. */
const FREE_FORM = new Set(['run', 'values', 'data', 'stringData', 'staticPodURLHeader', 'httpHeaders']);
/** Lists of `name` and `value` in which the name tells whether the value is secret. */
const FLAG_LISTS = new Set(['extraArgs', 'kubeletExtraArgs', 'kubeletArgs']);

/** For parsed JSON or YAML. A text of several lines may be a script or a whole file, and is hidden. */
export function scrubValue(value: unknown, within = ''): unknown {
  if (typeof value === 'string') return value.trim().includes('\n') ? HIDDEN : scrubText(value);
  if (Array.isArray(value)) {
    const followsSecretFlag = (before: unknown) =>
      typeof before === 'string' && /^-[\w-]+$/.test(before) && SECRET_NAME.test(before);
    return value.map((item: unknown, at) => (followsSecretFlag(value[at - 1]) ? HIDDEN : scrubValue(item, within)));
  }
  if (typeof value !== 'object' || value === null) return value;
  const plainFlag = FLAG_LISTS.has(within) && 'name' in value && !SECRET_NAME.test(String(value.name));
  const fields = Object.entries(value).map(([key, field]: [string, unknown]) => {
    const secret = FREE_FORM.has(key) || SECRET_NAME.test(key) || (key === 'value' && !plainFlag);
    return [key, secret && field !== undefined && typeof field !== 'boolean' ? HIDDEN : scrubValue(field, key)];
  });
  return Object.fromEntries(fields);
}

/** Comments are dropped. Nothing in a document that does not parse can be told from a secret, so all of it is. */
export function scrubYaml(text: string): string {
  const documents = parseAllDocuments(text, { logLevel: 'silent' }).map((document) => {
    const [error] = document.errors;
    if (error) return `# Left out: ${error.code} on line ${error.linePos?.[0].line ?? 1}.\n`;
    const content: unknown = document.toJS();
    return stringify(typeof content === 'string' ? HIDDEN : scrubValue(content), { lineWidth: 0 });
  });
  return documents.join('---\n');
}
