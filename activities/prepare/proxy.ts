import { readSecret } from '../../access/secret.ts';
import type { Settings } from '../../cluster/spec.ts';
import type { Attempt } from '../runtime/attempt.ts';

/** With the proxy's password in its URL. Only letters, digits and `-_.~%` come of it, so no quoting can go wrong. */
export async function proxyVariables(at: Attempt, settings: Settings): Promise<Record<string, string>> {
  const { variables = {}, login } = at.locate(settings).proxy ?? {};
  if (!login) return variables;
  const encoded = (text: string) =>
    encodeURIComponent(text).replace(/[!'()*]/g, (mark) => `%${mark.charCodeAt(0).toString(16)}`);
  const user = `${encoded(login.username)}:${encoded(await readSecret(login.password))}`;
  return Object.fromEntries(
    Object.entries(variables).map(([name, value]) => [name, value.replace('://', `://${user}@`)]),
  );
}
