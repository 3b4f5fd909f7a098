// What is meant for strangers. A document keeps only its public values, and a log loses more than its owner's copy.
import { parseAllDocuments } from 'yaml';
import { isObject, type Json } from '../../cluster/json.ts';
import { withoutCredentials } from '../../cluster/log-text.ts';
import { HIDDEN, redactDocument } from '../../cluster/redact.ts';

const SECRET_WORD = String.raw`(?:pass(?:word|wd|phrase)?|secret|token|credentials?|auth|key-data|(?:api|access|private|certificate|encryption)[-_]?key)`;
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
  // An environment variable, as the kubelet logs a container.
  [/(EnvVar\{Name:\w+,Value:).*?(?=,ValueFrom:|$)/gm, `$1${HIDDEN}`],
];

export function scrubText(text: string): string {
  return withoutCredentials(
    PATTERNS.reduce((result, [pattern, replacement]) => result.replace(pattern, replacement), text),
  );
}

/** Lines are cut last, so that no secret is cut out of its pattern. */
export function scrubLines(lines: string[], width: number): string[] {
  if (lines.length === 0) return [];
  return scrubText(lines.join('\n'))
    .split('\n')
    .map((line) => line.slice(0, width));
}

/** For Slipway's own records. A text of several lines may be a script, a diff or a whole file, and is hidden. */
export function scrubValue(value: unknown): unknown {
  if (typeof value === 'string') return value.trim().includes('\n') ? HIDDEN : scrubText(value);
  if (Array.isArray(value)) return value.map(scrubValue);
  if (typeof value !== 'object' || value === null) return value;
  // A trail of format 1 may have a script's output as its evidence.
  const isScripts = 'name' in value && /^(Hook|ScriptFailed|Helm)$/.test(String(value.name));
  const fields = Object.entries(value).filter(([key]) => !(isScripts && /^(evidence|output)$/.test(key)));
  return Object.fromEntries(fields.map(([key, field]) => [key, scrubValue(field)]));
}

/** Comments are dropped. Nothing in a document that does not parse can be told from a secret, so all of it is. */
export function scrubYaml(text: string): string {
  const documents = parseAllDocuments(text, { logLevel: 'silent' }).map((document) => {
    const [error] = document.errors;
    if (error) return `# Left out: ${error.code} on line ${error.linePos?.[0].line ?? 1}.\n`;
    const content = document.toJS() as Json;
    return isObject(content) ? scrubText(redactDocument(content)) : `${HIDDEN}\n`;
  });
  return documents.join('---\n');
}
