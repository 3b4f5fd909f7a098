// The `ssh` blocks of the Cluster document.
import { z } from 'zod';
import { isIp } from '../net.ts';
import type { SshSettings } from '../ssh.ts';
import type { Place } from './diagnostic.ts';
import * as is from './formats.ts';
import { resolvePath, type Surroundings } from './surroundings.ts';

export const ssh = is.section({
  user: is
    .matching('a user name', 'Give the login name alone, such as ops.', /^[\w][\w.@\\$-]*$/)
    .describe('Default: root.'),
  port: is.port,
  keyFile: is
    .format(
      'the path of a key file',
      'Give the path, never the key itself.',
      (text) => (/^\P{C}+$/u.test(text) && !text.includes('PRIVATE KEY') ? text : undefined),
      () => 'This',
    )
    .describe('A private key on this machine. Default: the agent at SSH_AUTH_SOCK.'),
  hostKeys: z.enum(['accept-new', 'strict']).describe('With strict, a host key must be in known_hosts or in hostKey.'),
});

export const hostSsh = ssh.extend({
  host: is
    .format('a host name or IP address', 'Give the user and the port in their own fields.', (text) =>
      isIp(text) || is.isDnsName(text.toLowerCase().replaceAll('_', '-')) ? text : undefined,
    )
    .optional()
    .describe("Where to dial. Default: the host's address."),
  hostKey: is
    .matching('a key fingerprint', 'Give SHA256:... as ssh-keygen -l prints it.', /^SHA256:[A-Za-z0-9+/]{43}$/)
    .optional(),
});

export function defaultSsh(address: string): SshSettings {
  return { host: address, port: 22, user: 'root', hostKeys: 'accept-new' };
}

export function readSsh(
  address: string,
  given: { shared?: z.output<typeof ssh>; own?: z.output<typeof hostSsh> },
  _place: Place,
  surroundings: Surroundings,
): SshSettings {
  const merged = { ...defaultSsh(address), ...given.shared, ...given.own };
  return merged.keyFile === undefined ? merged : { ...merged, keyFile: resolvePath(merged.keyFile, surroundings) };
}
