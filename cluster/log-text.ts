// Text that other programs wrote, such as a component's log. It has no structure that says what is public, so the
// credentials that Kubernetes itself deals in are hidden by their shape. Users' own values never pass this way.
import { HIDDEN } from './redact.ts';

const SECRET_NAME = String.raw`[\w.-]*(?:password|passwd|secret|token|credential|key-data|api[-_]?key|access[-_]?key)`;

const PATTERNS: [RegExp, string][] = [
  [/-----BEGIN [A-Z ]*PRIVATE KEY-----[\s\S]*?(?:-----END [A-Z ]*PRIVATE KEY-----|$)/g, HIDDEN],
  [/\b[a-z0-9]{6}\.[a-z0-9]{16}\b/g, HIDDEN],
  [/\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*/g, HIDDEN],
  [/(:\/\/[^\s:/@]+:)[^\s/]+@/g, `$1${HIDDEN}@`],
  [new RegExp(String.raw`(?<![\w.-])(${SECRET_NAME}["']?(?:=|: +))(?!true\b|false\b)\S+`, 'gi'), `$1${HIDDEN}`],
];

export function withoutCredentials(text: string): string {
  return PATTERNS.reduce((result, [pattern, replacement]) => result.replace(pattern, replacement), text);
}
