// The keys that a login offers. An encrypted one is unlocked once, and only when nothing else will do.
import { readFile } from 'node:fs/promises';
import ssh2, { type AnyAuthMethod, type BaseAgent, type ParsedKey } from 'ssh2';
import { canonical } from '../../cluster/json.ts';
import { type Failure, messageOf, refusal } from '../../cluster/problem.ts';
import { placeOfSecret } from '../../cluster/secret.ts';
import { askSecret, canAsk, TRIES } from '../prompt.ts';
import { readSecret } from '../secret.ts';
import type { Hop } from './route.ts';

/** What one handshake tries. */
export interface Offer {
  methods: AnyAuthMethod[];
  /** For messages. */
  names: string[];
}

interface KeyFile {
  path: string;
  text: string;
  key?: ParsedKey;
  locked?: true;
  fault?: [why: string, remedy: string];
  /** By which the agent's copy of it is recognised. */
  publicKey?: ParsedKey;
}

export class Keys {
  readonly #unlocking = new Map<string, Promise<ParsedKey | string>>();
  readonly #unlocked = new Map<string, ParsedKey>();

  /** At least one, or it throws. A later offer costs a passphrase, so it is made only after the earlier ones failed. */
  async *offers(hop: Hop): AsyncGenerator<Offer> {
    const { keyFile, user: username } = hop;
    const files = await Promise.all((keyFile === undefined ? hop.identityFiles : [keyFile]).map(readKeyFile));
    const ready = files.flatMap(({ path, text, key = this.#unlocked.get(text) }) => (key ? [{ path, key }] : []));
    const agent = keyFile !== undefined && ready.length > 0 ? { keys: [] } : await agentKeys(hop.agent);
    const holds = (file: KeyFile, key: ParsedKey) => file.publicKey?.getPublicSSH().equals(key.getPublicSSH());
    const named = agent.keys.filter((key) => files.some((file) => !file.key && holds(file, key)));
    const unnamed = agent.keys.filter((key) => !files.some((file) => holds(file, key)));
    const others = keyFile !== undefined || hop.identitiesOnly ? [] : unnamed;
    const throughAgent = (keys: ParsedKey[]): AnyAuthMethod[] =>
      hop.agent !== undefined && keys.length > 0 ? [{ type: 'agent', username, agent: narrowed(hop.agent, keys) }] : [];
    const direct = (key: ParsedKey): AnyAuthMethod => ({ type: 'publickey', username, key });

    // sshd hangs up after a few keys, so those that were named go first.
    const methods = [...throughAgent(named), ...ready.map(({ key }) => direct(key)), ...throughAgent(others)];
    const names = [...ready.map(({ path }) => path), ...(methods.length > ready.length ? ["the agent's keys"] : [])];
    if (methods.length > 0) yield { methods, names };
    const locked = files.filter(
      (file) => file.locked && !ready.some(({ path }) => path === file.path) && !named.some((key) => holds(file, key)),
    );
    let obstacle: Failure | undefined;
    let offered = methods.length > 0;
    for (const file of locked) {
      const key = await this.#unlock(file, hop);
      if (typeof key === 'string') obstacle ??= unusable(hop, file.path, key, UNLOCK_REMEDY);
      else yield { methods: [direct(key)], names: [file.path] };
      offered ||= typeof key !== 'string';
    }
    if (obstacle) throw obstacle;
    if (offered) return;
    const faulty = files.find(({ fault, text }) => fault && (keyFile !== undefined || text !== ''));
    if (faulty?.fault) throw unusable(hop, faulty.path, ...faulty.fault);
    throw refusal(
      'SshAgent',
      `There is no key for ${hop.address}: ssh.keyFile is not set, ~/.ssh has none for it, and ${agent.why ?? 'the agent holds none'}.`,
      'Set ssh.keyFile, or start ssh-agent and load a key with ssh-add.',
      hop.address,
    );
  }

  /** The key, or why it stays locked. Hosts that share a key share one question and its outcome. */
  async #unlock({ path, text }: KeyFile, { passphrase: ref }: Hop): Promise<ParsedKey | string> {
    const given = ref && (await readSecret(ref));
    const open = async () => {
      for (let tries = 0; tries < (ref ? 1 : TRIES); tries++) {
        const passphrase = given ?? (await askSecret(`${tries > 0 ? 'Try again. ' : ''}Passphrase for ${path}`));
        if (passphrase === '') return 'is encrypted with a passphrase, and none was given';
        const key = ssh2.utils.parseKey(text, passphrase);
        if (key instanceof Error) continue;
        this.#unlocked.set(text, key);
        return key;
      }
      return `does not open with the passphrase ${ref ? `in ${placeOfSecret(ref)}` : 'that was typed'}`;
    };
    if (!ref && !canAsk()) return 'is encrypted with a passphrase, and there is no terminal to ask in';
    const id = canonical({ text, given });
    const outcome = this.#unlocking.get(id) ?? open();
    this.#unlocking.set(id, outcome);
    return outcome;
  }
}

const UNLOCK_REMEDY = 'Set ssh.passphrase to {env: NAME} or {file: PATH}, or load the key into an agent with ssh-add.';

function unusable({ address }: Hop, path: string, why: string, remedy: string): Failure {
  const reason = `The SSH key ${path} for ${address} ${why}.`;
  return refusal('SshKey', reason, remedy, address);
}

async function readKeyFile(path: string): Promise<KeyFile> {
  let text: string;
  try {
    text = await readFile(path, 'utf8');
  } catch (error) {
    const why = `cannot be read: ${messageOf(error)}`;
    return { path, text: '', fault: [why, "Check ssh.keyFile and the file's permissions."] };
  }
  const parsed = ssh2.utils.parseKey(text);
  if (!(parsed instanceof Error)) {
    if (parsed.isPrivateKey()) return { path, text, key: parsed, publicKey: parsed };
    const remedy = 'Point ssh.keyFile at the private one, without .pub.';
    return { path, text, publicKey: parsed, fault: ['is a public key', remedy] };
  }
  const beside = ssh2.utils.parseKey(await readFile(`${path}.pub`, 'utf8').catch(() => ''));
  const file = { path, text, publicKey: beside instanceof Error ? undefined : beside };
  if (/BEGIN (ENCRYPTED )?PRIVATE KEY/.test(text)) {
    const remedy = "Convert a copy to OpenSSH's format (ssh-keygen -p -f COPY), or use an agent.";
    return { ...file, fault: ['is in PKCS#8 format', remedy] };
  }
  if (/passphrase/i.test(parsed.message)) return { ...file, locked: true };
  const remedy = 'Point ssh.keyFile at one, or use an agent.';
  return { ...file, fault: ['is not an Ed25519, ECDSA or RSA private key', remedy] };
}

const AGENT_TIMEOUT_MS = 10_000;

function agentKeys(socket: string | undefined): Promise<{ keys: ParsedKey[]; why?: string }> {
  if (socket === undefined) return Promise.resolve({ keys: [], why: 'SSH_AUTH_SOCK names no agent' });
  return new Promise((resolve) => {
    const fail = (cause: string) => resolve({ keys: [], why: `the agent at ${socket} cannot be used: ${cause}` });
    const timer = setTimeout(() => fail('it does not answer'), AGENT_TIMEOUT_MS);
    new ssh2.OpenSSHAgent(socket).getIdentities((error, keys = []) => {
      clearTimeout(timer);
      if (error) fail(error.message);
      else resolve({ keys: keys.flatMap((key) => ('getPublicSSH' in key ? [key] : [])) });
    });
  });
}

/** The agent, as if it held only these keys. */
function narrowed(socket: string, keys: ParsedKey[]): BaseAgent {
  const agent = new ssh2.OpenSSHAgent(socket);
  agent.getIdentities = (listed) => listed(undefined, keys);
  return agent;
}
