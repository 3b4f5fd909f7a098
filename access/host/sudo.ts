// Becoming root. A password is sent only in answer to sudo's own prompt, and a command's input only once the root shell
// runs, so neither can be taken for the other.
import { Failure } from '../../cluster/problem.ts';
import { quote } from './quote.ts';
import { SUDO_PASSWORD_REMEDY } from './sudo-password.ts';

export const ENVIRONMENT = 'export LC_ALL=C PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:"$PATH"';

/** What sudo and sudo-rs say in the C locale. */
const REFUSALS = [
  {
    says: /sudo\S*: .*must have a tty/,
    found: 'wants a terminal',
    remedy: 'Turn off requiretty for this user in sudoers: "Defaults:USER !requiretty".',
  },
  {
    says: /is not in the sudoers file|is not allowed to (execute|run)|may not run sudo|I'm afraid I can't do that/,
    found: 'does not let this user run /bin/sh',
    remedy: 'Allow it in sudoers: "USER ALL=(root) ALL". Or log in as root.',
  },
  {
    says: /sudo\S*: .*(password|authentication) is required/,
    found: 'wants a password',
    remedy: `${SUDO_PASSWORD_REMEDY} Or run in a terminal, which asks for it, or use NOPASSWD in sudoers.`,
    forPassword: true,
  },
  { says: /sudo: not found/, found: 'is not installed', remedy: 'Install sudo, or log in as root.' },
];

/** Another password may help. */
export class PasswordWanted extends Failure {}

/** Undefined unless sudo's own words explain why no root shell started. */
export function sudoRefusal(host: string, mark: string, stderr: string, evidence: string[]): Failure | undefined {
  const reason = (found: string) => `Slipway needs root on ${host}, and sudo there ${found}.`;
  if (stderr.split(`${mark}?`).length > 2 || /sudo\S*: .*incorrect (password|authentication)/m.test(stderr)) {
    const problem = { name: 'SudoPassword', host, reason: reason('did not accept the password') };
    return new PasswordWanted('refused', { ...problem, remedy: SUDO_PASSWORD_REMEDY });
  }
  const refusal = REFUSALS.find(({ says }) => says.test(stderr));
  if (!refusal) return undefined;
  const problem = { name: 'Sudo', host, reason: reason(refusal.found), remedy: refusal.remedy, evidence };
  return new (refusal.forPassword ? PasswordWanted : Failure)('refused', problem);
}

/** The signs are put together on the host, so a login that prints its command line shows neither. */
export function asRoot(script: string, args: string, mark: string, withPassword: boolean): string {
  const sudo = withPassword ? `sudo -S -p ${mark}'?'` : 'sudo -n';
  const announced = withPassword ? `printf '%s!' ${mark} >&2; ${script}` : script;
  return `${ENVIRONMENT}; set --; [ "$(id -u)" = 0 ] || set -- ${sudo}; exec "$@" /bin/sh -c ${quote(announced)} ${args}`;
}

/** Listens to standard error. It answers the first prompt, ends the input at a second, and says when root is reached. */
export function answering(
  mark: string,
  password: string,
  input: { write(text: string): unknown; end(): unknown },
  reached: () => void,
): (chunk: Buffer) => void {
  let [heard, answered, over] = ['', false, false];
  return (chunk) => {
    if (over) return;
    heard += chunk.toString('latin1');
    const prompts = heard.split(`${mark}?`).length - 1;
    over = heard.includes(`${mark}!`) || prompts > 1;
    if (heard.includes(`${mark}!`)) reached();
    else if (over) input.end();
    else if (prompts === 1 && !answered) {
      answered = true;
      input.write(`${password}\n`);
    }
  };
}
