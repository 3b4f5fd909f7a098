// Programs that only some scenarios need, and that the hosts' root file system therefore lacks.
import { spawn } from 'node:child_process';
import { buffer } from 'node:stream/consumers';
import { unpacked } from '../lab/apt.ts';
import type { LabHost } from '../lab/index.ts';

/** Puts these parts of a folder of this machine at the same place under `target` on the host. */
export async function copyTo(host: LabHost, target: string, folder: string, ...parts: string[]): Promise<void> {
  const bulk = ['doc', 'locale', 'man', 'perl'].map((name) => `--exclude=usr/share/${name}`);
  const archive = await buffer(spawn('tar', ['-c', '-C', folder, ...bulk, ...parts]).stdout);
  await host.sh(`mkdir -p ${target} && tar -xf - -C ${target} --keep-directory-symlink && ldconfig`, archive);
}

/** No script of a package runs, so none of its services starts. */
export async function unpackPackages(hosts: LabHost[], ...packages: string[]): Promise<void> {
  const { root } = await unpacked(packages);
  await Promise.all(hosts.map((host) => copyTo(host, '/', root, 'etc', 'usr')));
}

export async function startFirewalld(host: LabHost): Promise<void> {
  await unpackPackages([host], 'firewalld', 'dbus');
  // polkit does not start in the lab, and root needs none.
  await host.sh(`set -e; rm /usr/share/dbus-1/system-services/*PolicyKit*
    systemd-sysusers; systemctl daemon-reload; systemctl restart dbus; systemctl start firewalld`);
}

/** With a rule for SSH, and the user's further `rules`, which are commands. */
export async function startUfw(host: LabHost, ...rules: string[]): Promise<void> {
  await unpackPackages([host], 'ufw');
  await host.sh(`set -e; cp /usr/share/ufw/ufw.conf /usr/share/ufw/iptables/*.rules /etc/ufw
    sed -i 's|^IPT_SYSCTL=.*|IPT_SYSCTL=|' /etc/default/ufw
    ufw logging off; ufw allow 22/tcp; ${rules.join('\n')}
    ufw --force enable`);
}

/** sudo-rs and the Rust coreutils take the place of the usual programs, as on Ubuntu 26.04. */
export async function useUbuntuUserland(host: LabHost): Promise<void> {
  const libraries = ['libc6', 'libc-bin', 'libselinux1', 'libpcre2-8-0'];
  await copyTo(host, '/', (await unpacked(['sudo-rs', 'rust-coreutils', ...libraries], 'forky')).root, 'usr');
  await host.sh(`set -e; cd /usr/lib/cargo/bin; chmod 4755 sudo
    for program in sudo coreutils/*; do
      [ ! -e "/usr/bin/\${program#*/}" ] || busybox ln -sf "$PWD/$program" /usr/bin
    done`);
}

const GZIP_SPEC = `Name: gzip
Version: 1
Release: 1
Summary: gzip
License: GPL
AutoReqProv: no
%global __os_install_post %{nil}
%global _build_id_links none
%description
%install
install -D /usr/bin/gzip %{buildroot}/usr/bin/gzip
%files
/usr/bin/gzip`;

/** dnf takes the place of apt-get. The host then lacks gzip, which one of its two repositories has. The other is gone. */
export async function useDnf(host: LabHost): Promise<void> {
  await unpackPackages([host], 'dnf', 'rpm', 'createrepo-c');
  await host.sh(
    `set -e; cat >/tmp/gzip.spec; mkdir -p /srv/rpms /etc/yum.repos.d /etc/dnf/vars
    rpmbuild --quiet -bb --define '_rpmdir /srv/rpms' /tmp/gzip.spec; createrepo_c -q /srv/rpms
    printf '[%s]\\nbaseurl=file:///srv/%s\\ngpgcheck=0\\nskip_if_unavailable=False\\n' gone gone rpms rpms >/etc/yum.repos.d/lab.repo
    echo 10 >/etc/dnf/vars/releasever; rm /usr/bin/gzip /usr/bin/apt-get`,
    GZIP_SPEC,
  );
}
