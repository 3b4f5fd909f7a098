import { isObject, type Json, type JsonObject } from '../cluster/json.ts';

function isUnset(value: Json | undefined): boolean {
  return value === undefined || value === null || value === '' || (Array.isArray(value) && value.length === 0);
}

/** A configuration pasted from a cluster spells out its unset fields as "", [] or null. Those get defaults too. */
export function withDefaults(own: JsonObject, defaults: JsonObject): JsonObject {
  const result = { ...own };
  for (const [name, fallback] of Object.entries(defaults)) {
    const value = own[name];
    if (isUnset(value)) result[name] = fallback;
    else if (isObject(value) && isObject(fallback)) result[name] = withDefaults(value, fallback);
  }
  return result;
}
