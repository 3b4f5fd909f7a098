// A patched workload as the API server will store it. Otherwise `cpu: 0.5` or `readOnly: false` would be drift for ever.
import { isObject, type Json, type JsonObject } from '../cluster/json.ts';

/** Fields whose false or 0 is not stored. Others, such as allowPrivilegeEscalation and replicas, keep it. */
const ZERO_IS_ABSENT = new Set([
  ...['hostNetwork', 'hostPID', 'hostIPC', 'readOnly', 'stdin', 'stdinOnce', 'tty', 'paused'],
  ...['hostPort', 'minReadySeconds', 'initialDelaySeconds', 'timeoutSeconds', 'periodSeconds'],
  ...['successThreshold', 'failureThreshold'],
]);
/** Maps of the user's own keys, in which an empty value counts. */
const FREE_MAPS = new Set(['labels', 'annotations', 'nodeSelector', 'matchLabels']);
const QUANTITY_MAPS = new Set(['limits', 'requests']);

const DECIMAL = ['m', '', 'k', 'M', 'G', 'T', 'P', 'E'];
const BINARY = ['', 'Ki', 'Mi', 'Gi', 'Ti', 'Pi', 'Ei'];

/** A whole number with the largest unit of the kind that was written: 0.5 is 500m, and 1024Mi is 1Gi. */
function quantity(value: Json | undefined): Json | undefined {
  const text = typeof value === 'number' || typeof value === 'string' ? String(value) : '';
  const match = /^(?=\.?\d)(\d*)(?:\.(\d*))?([mkMGTPE]|[KMGTPE]i)?$/.exec(text);
  if (!match) return value;
  const [, whole = '', fraction = '', unit = ''] = match;
  const binary = unit.endsWith('i');
  const scale = binary ? 1000n * 1024n ** BigInt(BINARY.indexOf(unit)) : 1000n ** BigInt(DECIMAL.indexOf(unit));
  const divisor = 10n ** BigInt(fraction.length);
  const thousandths = (BigInt(whole + fraction) * scale + divisor - 1n) / divisor;
  if (thousandths === 0n) return '0';
  return binary && thousandths % 1000n === 0n
    ? reduced(thousandths / 1000n, 1024n, BINARY)
    : reduced(thousandths, 1000n, DECIMAL);
}

function reduced(amount: bigint, step: bigint, [unit = '', ...larger]: string[]): string {
  return amount % step === 0n && larger.length > 0 ? reduced(amount / step, step, larger) : `${amount}${unit}`;
}

function isDropped(name: string, value: Json | undefined): boolean {
  if (Array.isArray(value)) return value.length === 0;
  if (isObject(value)) return (FREE_MAPS.has(name) || QUANTITY_MAPS.has(name)) && Object.keys(value).length === 0;
  return value === undefined || value === null || value === '' || (!value && ZERO_IS_ABSENT.has(name));
}

function storedField(name: string, value: Json): Json {
  if (Array.isArray(value)) return value.map((item) => storedField(name, item));
  if (!isObject(value) || FREE_MAPS.has(name)) return value;
  if (!QUANTITY_MAPS.has(name)) return asStored(value);
  return Object.fromEntries(Object.entries(value).map(([resource, amount]) => [resource, quantity(amount)]));
}

export function asStored(object: JsonObject): JsonObject {
  const kept = Object.entries(object).filter(([name, value]) => !isDropped(name, value));
  return Object.fromEntries(kept.map(([name, value]) => [name, storedField(name, value ?? null)]));
}
