// The `ssh` blocks of the Cluster document.
import { z } from 'zod';
import { isIp } from '../cluster/net.ts';
import { type Bastion, parseDestination, SSH_DEFAULTS, type SshSettings } from '../cluster/ssh.ts';
import { resolvePath, type FileContext } from './context.ts';
import type { Place } from './diagnostic.ts';
import * as is from './formats.ts';
import { resolveSecretRef, secretRef } from './secret.ts';

const USER = /^[\w][\w.@\\$-]*$/;
const isHost = (text: string) => isIp(text) || is.isDnsName(text.toLowerCase().replaceAll('_', '-'));

const user = is.matching('a user name', 'Give the login name alone, such as ops.', USER);
const host = is.format('a host name or IP address', 'Give the user and the port in their own fields.', (text) =>
  isHost(text) ? text : undefined,
);
const keyFile = is.format(
  'the path of a key file',
  'Give the path, never the key itself.',
  (text) => (/^\P{C}+$/u.test(text) && !text.includes('PRIVATE KEY') ? text : undefined),
  () => 'This',
);
const hostKey = is.matching(
  'a key fingerprint',
  'Give SHA256:... as ssh-keygen -l prints it.',
  /^SHA256:[A-Za-z0-9+/]{43}$/,
);

const shortBastion = is.format(
  'a bastion',
  'Write user@host:port, in which the user and the port are optional, or none. It cannot hold a password.',
  (text): ReturnType<typeof parseDestination> | 'none' => {
    if (/^(none|false|off|no)$/i.test(text)) return 'none';
    const found = parseDestination(text);
    return found && isHost(found.host) && USER.test(found.user ?? 'root') ? found : undefined;
  },
  () => 'This',
);

const longBastion = is
  .section({
    port: is.port,
    user: user.describe("Default: as ~/.ssh/config says, or the host's."),
    keyFile: keyFile.describe("Default: the host's, the agent's and those of ~/.ssh/config."),
    passphrase: secretRef,
    hostKey,
    maxHandshakes: z.int().min(1).describe('Logins to hosts that may be under way through it at once. Default: 10.'),
  })
  .extend({ host });

export const ssh = is.section({
  user: user.describe('Default: as ~/.ssh/config says, or root.'),
  port: is.port,
  keyFile: keyFile.describe("A private key on this machine. Default: the agent's keys and those of ~/.ssh/config."),
  passphrase: secretRef,
  sudoPassword: secretRef,
  connectTimeout: is.seconds.describe(
    'How long one try at logging in may take. Default: as ~/.ssh/config says, or 8s.',
  ),
  hostKeys: z
    .enum(['ask', 'accept-new', 'strict'])
    .describe('For a host key that is not known: ask at a terminal (the default), accept it unseen, or refuse it.'),
  bastion: z.union([shortBastion, longBastion]).describe('The SSH server through which hosts are reached, or none.'),
});

export const hostSsh = ssh.extend({
  host: host.optional().describe("Where to dial, or a Host of ~/.ssh/config. Default: the host's address."),
  hostKey: hostKey.optional(),
});

export function defaultSsh(address: string): SshSettings {
  return { host: address, ...SSH_DEFAULTS };
}

/** `shared` is the cluster's block, and `own` that of the host at `place`. */
export function readSsh(
  address: string,
  given: { shared?: z.output<typeof ssh>; sharedAt?: Place; own?: z.output<typeof hostSsh> },
  place: Place,
  context: FileContext,
): SshSettings {
  const said = {
    ...readBlock(given.shared ?? {}, given.sharedAt ?? place.at('ssh'), context),
    ...readBlock(given.own ?? {}, place.at('ssh'), context),
  };
  const stated = (['port', 'user', 'hostKeys'] as const).filter((field) => said[field] === SSH_DEFAULTS[field]);
  return { ...defaultSsh(address), ...said, ...(stated.length > 0 && { stated }) };
}

function readBlock(
  { bastion, sudoPassword, keyFile, passphrase, ...plain }: z.output<typeof hostSsh>,
  place: Place,
  context: FileContext,
): Partial<SshSettings> {
  return {
    ...plain,
    ...readKey({ keyFile, passphrase }, place, context),
    ...(sudoPassword && { sudoPassword: resolveSecretRef(sudoPassword, place.at('sudoPassword'), context) }),
    ...(bastion && { bastion: bastion === 'none' ? bastion : readBastion(bastion, place.at('bastion'), context) }),
  };
}

function readBastion(
  { keyFile, passphrase, ...plain }: z.output<typeof longBastion>,
  place: Place,
  context: FileContext,
): Bastion {
  return { ...plain, ...readKey({ keyFile, passphrase }, place, context) };
}

function readKey(
  { keyFile, passphrase }: Pick<z.output<typeof ssh>, 'keyFile' | 'passphrase'>,
  place: Place,
  context: FileContext,
): Pick<SshSettings, 'keyFile' | 'passphrase'> {
  return {
    ...(keyFile !== undefined && { keyFile: resolvePath(keyFile, place.at('keyFile'), context) }),
    ...(passphrase && { passphrase: resolveSecretRef(passphrase, place.at('passphrase'), context) }),
  };
}
