const HIDDEN = '(hidden)';
const SECRET_NAME = String.raw`[\w.-]*(?:password|passwd|secret|token|credential|key-data|api[-_]?key|access[-_]?key)`;

const PATTERNS: [RegExp, string][] = [
  [/-----BEGIN [A-Z ]*PRIVATE KEY-----[\s\S]*?(?:-----END [A-Z ]*PRIVATE KEY-----|$)/g, HIDDEN],
  [/\b[a-z0-9]{6}\.[a-z0-9]{16}\b/g, HIDDEN],
  [/\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*/g, HIDDEN],
  [/(:\/\/[^\s:/@]+:)[^\s/]+@/g, `$1${HIDDEN}@`],
  // An environment variable in a manifest, where the name is on the line before the value.
  [new RegExp(String.raw`(name: ["']?${SECRET_NAME}[\w.-]*["']?\r?\n\s*value: ).*`, 'gi'), `$1${HIDDEN}`],
  [new RegExp(String.raw`(?<![\w.-])(${SECRET_NAME}["']?(?:=|: +))(?!true\b|false\b)\S+`, 'gi'), `$1${HIDDEN}`],
];

/** Hides keys, tokens and passwords in text from a host, before it is shown as a diff or as evidence. */
export function redact(text: string): string {
  return PATTERNS.reduce((result, [pattern, replacement]) => result.replace(pattern, replacement), text);
}
