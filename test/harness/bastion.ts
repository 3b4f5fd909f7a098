// Lab hosts as a data centre has them: behind a bastion, with a sudo password, umask 0077 and a noisy login.
import { randomBytes } from 'node:crypto';
import type { LabHost } from '../lab/index.ts';

const JUMP_USER = 'jump';
const USER = 'admin';
const PASSWORD_VARIABLE = 'LAB_SUDO_PASSWORD';

const addUser = (name: string, shell: string) => `set -e
useradd --create-home --shell ${shell} --password '*' ${name}
cp -r /root/.ssh /home/${name}/
chown -R ${name}: /home/${name}`;

/** It forwards, and gives no shell. */
export async function makeBastion(host: LabHost): Promise<void> {
  await host.sh(addUser(JUMP_USER, '/usr/sbin/nologin'));
}

/** From now on, also after a reboot, sshd lets in one user, and only from the bastion. */
export async function hideBehind(bastion: LabHost, host: LabHost, password: string): Promise<void> {
  const script = `${addUser(USER, '/bin/bash')}
chpasswd
printf '%s\\n' 'Defaults:${USER} umask=0077, timestamp_timeout=0' '${USER} ALL=(ALL) ALL' >/etc/sudoers.d/${USER}
chmod 440 /etc/sudoers.d/${USER}
cat >/home/${USER}/.bashrc <<'END'
umask 0077
export LANG=de_DE.UTF-8
echo 'Willkommen. Alle Zugriffe werden protokolliert.'
printf 'Sie haben neue Post' >&2
END
chmod 644 /home/${USER}/.bashrc
echo 'AllowUsers ${USER}@${bastion.address}' >/etc/ssh/sshd_config.d/bastion.conf
systemctl try-restart ssh`;
  await host.sh(script, `${USER}:${password}\n`);
}

/**
 * Pass `ssh` to `writeFile({ cluster: { ssh } })`, which adds the lab's key, and `env` to the operator.
 * `password` is for checking that it was stored nowhere.
 */
export async function behindBastion(bastion: LabHost, hosts: LabHost[]) {
  const password = randomBytes(12).toString('hex');
  await Promise.all([makeBastion(bastion), ...hosts.map((host) => hideBehind(bastion, host, password))]);
  return {
    ssh: { user: USER, bastion: `${JUMP_USER}@${bastion.address}`, sudoPassword: { env: PASSWORD_VARIABLE } },
    env: { [PASSWORD_VARIABLE]: password },
    password,
  };
}
