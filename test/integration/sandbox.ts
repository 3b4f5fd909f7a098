// A stand-in for a host: private mount and process namespaces, where users, sudoers and state can be changed freely.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import { connect, createServer, type AddressInfo, type Server, type Socket } from 'node:net';
import { aptInstall, need } from '../lab/tools.ts';
import { command } from '../lab/process.ts';

export interface Sandbox {
  /** Runs a command inside. */
  prefix: string[];
  /** Runs a script inside, as root, without any of Slipway's code. */
  sh(script: string): Promise<string>;
  /** A path inside, as this process can reach it. */
  outside(path: string): string;
  stop(): Promise<void>;
}

const PRIVATE = `set -e
for folder in /run /var/lib /var/log /home; do mount -t tmpfs -o mode=755 sandbox $folder; done
mount -t tmpfs -o noexec sandbox /tmp
mkdir /run/upper /run/work /run/sshd
mount -t overlay -o lowerdir=/etc,upperdir=/run/upper,workdir=/run/work sandbox /etc
echo ready
read -r _`;

/** All that runs inside ends when this process does, because the first process there then sees its input end. */
export async function sandbox(...namespaces: '--net'[]): Promise<Sandbox> {
  await need('A sandbox', 'Linux', 'root');
  const flags = ['--mount', '--pid', '--fork', '--mount-proc', ...namespaces];
  const holder = spawn('unshare', [...flags, 'sh', '-c', PRIVATE], { stdio: ['pipe', 'pipe', 'inherit'] });
  const exited = once(holder, 'exit');
  await Promise.race([once(holder.stdout, 'data'), exited.then(() => Promise.reject(new Error('unshare failed')))]);
  const ns = `/proc/${holder.pid}/ns`;
  const enter = [`--mount=${ns}/mnt`, `--pid=${ns}/pid_for_children`, `--net=${ns}/net`];
  return {
    prefix: ['nsenter', ...enter],
    sh: (script) => command('nsenter', [...enter, 'sh', '-ec', script]),
    outside: (path) => `/proc/${holder.pid}/root${path}`,
    async stop() {
      holder.stdin.end();
      await exited;
    },
  };
}

export async function listen(server: Server): Promise<number> {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return (server.address() as AddressInfo).port;
}

export async function freePort(): Promise<number> {
  const server = createServer();
  const port = await listen(server);
  await once(server.close(), 'close');
  return port;
}

const SSHD = (port: number) => `
cat >/run/sshd/config <<'END'
ListenAddress 127.0.0.1:${port}
HostKey /run/keys/ed25519
HostKey /run/keys/ecdsa
AuthorizedKeysFile /run/keys/user.pub
StrictModes no
UsePAM no
Match User noforwarding
  AllowTcpForwarding no
Match User hardened
  MaxSessions 2
Match User awkward
  ForceCommand /run/awkward-login
END
cat >/run/awkward-login <<'END'
#!/bin/sh
umask 0077
export LANG=de_DE.UTF-8 LC_ALL=de_DE.UTF-8 LANGUAGE=de PATH=/nowhere
printf 'Willkommen\\n644 AAAA'; printf 'sudo: a password is required' >&2
/bin/sh -c "$SSH_ORIGINAL_COMMAND"
echo 'Auf Wiedersehen'; echo 'Bis bald' >&2
END
chmod 755 /run/awkward-login
mkdir /run/keys
for type in ed25519 ecdsa; do ssh-keygen -q -N '' -t $type -f /run/keys/$type; done
for name in user stranger; do ssh-keygen -q -N '' -t ed25519 -f /run/keys/$name; done
chmod 644 /run/keys/user.pub
sed -i 's|^root:.*|root:*:0:0::/home:/bin/sh|' /etc/passwd
sed -i '/^root:/d' /etc/shadow; echo 'root:*:1::::::' >>/etc/shadow
echo "127.0.0.1 $(uname -n)" >/run/hosts; mount --bind /run/hosts /etc/hosts
uid=61000
for user in awkward:sh csh:tcsh bash:bash password:sh terminal:sh noforwarding:sh hardened:sh; do
  uid=$((uid + 1))
  echo "\${user%:*}:x:$uid:65534::/home:/bin/\${user#*:}" >>/etc/passwd
  echo "\${user%:*}:*:1::::::" >>/etc/shadow
done
cat >/etc/sudoers <<'END'
Defaults umask=0077
Defaults:terminal requiretty
awkward,csh,bash,terminal,noforwarding,hardened ALL=(root) NOPASSWD: ALL
password ALL=(root) ALL
END`;

/** A sandbox with a real sshd on loopback. Its users are named for what is odd about them; its keys are in /run/keys. */
export async function sshSandbox(): Promise<Sandbox & { port: number }> {
  await aptInstall('openssh-server', 'sudo', 'tcsh');
  const [box, port] = await Promise.all([sandbox(), freePort()]);
  await box.sh(`${SSHD(port)}\n/usr/sbin/sshd -f /run/sshd/config -E /run/sshd/log -o PidFile=/run/sshd/pid`);
  // sshd writes this file once it listens.
  await box.sh('for _ in $(seq 200); do [ -s /run/sshd/pid ] && break; sleep 0.05; done');
  await readFile(box.outside('/run/sshd/pid'));
  return { ...box, port };
}

/** A TCP relay to a loopback port, which can cut or silence what passes through it. */
export async function relay(to: number) {
  const sockets = new Set<Socket>();
  let budget = Infinity;
  const cut = () => sockets.forEach((socket) => socket.destroy());
  const server = createServer((near) => {
    const far = connect(state.to, '127.0.0.1');
    state.connections++;
    for (const socket of [near, far]) {
      sockets.add(socket.setNoDelay());
      socket.on('error', () => undefined).on('close', () => sockets.delete(socket));
    }
    near.pipe(far).pipe(near);
    // A pipe pauses its source when its target closes, and a socket with unread bytes never sees its own end.
    near.on('close', () => far.unpipe().resume().end());
    far.on('close', () => near.unpipe().resume().end());
    for (const socket of [near, far]) {
      socket.on('data', (chunk) => {
        if ((budget -= chunk.length) > 0) return;
        budget = Infinity;
        cut();
      });
    }
  });
  const state = {
    to,
    port: await listen(server),
    connections: 0,
    open: () => sockets.size / 2,
    cut,
    cutAfter: (bytes: number) => void (budget = bytes),
    silence: () => sockets.forEach((socket) => socket.unpipe().pause()),
    close() {
      cut();
      server.close();
    },
  };
  return state;
}
