// The Cluster document's `registries`: mirrors, CAs and logins.
import { z } from 'zod';
import { isRegistryName } from '../cluster/image.ts';
import type { Login, Registry } from '../cluster/sources.ts';
import { resolvePath, type FileContext } from './context.ts';
import type { Place } from './diagnostic.ts';
import * as is from './formats.ts';
import { resolveSecretRef, secretRef } from './secret.ts';

const CERTIFICATE = /-----BEGIN CERTIFICATE-----[\s\w+/=]+-----END CERTIFICATE-----/g;

export const loginFields = {
  username: is.matching('a user name', 'It cannot hold a colon.', /^[^:\p{C}]+$/u),
  password: secretRef,
};

export function readLogin(
  { username, password }: { username?: string; password?: z.output<typeof secretRef> },
  place: Place,
  context: FileContext,
): { login?: Login } {
  if (username !== undefined && password) {
    return { login: { username, password: resolveSecretRef(password, place.at('password'), context) } };
  }
  if (username !== undefined || password) {
    place.at(password ? 'username' : 'password').error('A login needs both username and password.', 'Add this field.');
  }
  return {};
}

/** A path that lacks the API's `/v2` is a folder of repositories, such as a project in Harbor. */
const mirror = is.format(
  'the URL of a registry',
  'Write one such as https://mirror.example.com. A login goes in an entry of its own under registries.',
  (text) => {
    const [, scheme = 'https', host = '', path = ''] =
      /^(?:(https?):\/\/)?([^/]+)((?:\/[\w.~-]+)*)\/?$/i.exec(text) ?? [];
    if (!isRegistryName(host)) return undefined;
    return `${scheme}://${host}`.toLowerCase() + (path.split('/').includes('v2') ? path : `/v2${path}`);
  },
  () => 'This',
);

export const registries = z.record(
  is.exact('the name of a registry', 'Write it as images do, such as registry.example.com:5000.', isRegistryName),
  is.section({
    mirrors: z.array(mirror).describe('Tried in order, before the registry itself.'),
    caFile: is.localPath.describe("PEM certificates to trust for it, besides the system's."),
    plainHttp: is.flag.describe('It has no TLS.'),
    ...loginFields,
  }),
);

/** Only certificates are taken, so a key in the same file goes nowhere. */
function readCa(path: string | undefined, place: Place, context: FileContext): { ca?: string } {
  const text = path === undefined ? undefined : context.readText(resolvePath(path, place, context), place);
  if (text === undefined) return {};
  const found = text.replaceAll('\r', '').match(CERTIFICATE);
  if (!found) place.error('The file holds no PEM certificate.', 'Convert it: openssl x509 -inform der -in FILE');
  return { ca: `${found?.join('\n') ?? ''}\n` };
}

export function readRegistries(given: z.output<typeof registries>, place: Place, context: FileContext): Registry[] {
  const seen = new Set<string>();
  return Object.entries(given).map(([key, entry]) => {
    const [name, here] = [key.toLowerCase(), place.at(key)];
    if (seen.has(name)) here.error('This registry is listed twice.', 'Merge the two entries.');
    seen.add(name);
    if (entry.plainHttp && entry.password) here.at('plainHttp').warn('The password travels in the clear.', 'Use TLS.');
    return {
      name,
      mirrors: [...new Set(entry.mirrors)],
      ...(entry.plainHttp && { plainHttp: true }),
      ...readCa(entry.caFile, here.at('caFile'), context),
      ...readLogin(entry, here, context),
    };
  });
}
