// Reaches a unix socket that only root may open, such as containerd's, and changes nothing on the host.
import type { Duplex } from 'node:stream';
import type { Transport } from '../transport.ts';
import type { RootShell } from './shell.ts';

// Each bridge copies in both directions at once, so neither can block the other, and ends when the socket closes.
// Debian and Ubuntu always have perl-base; the Red Hat family has a Python for dnf.
const PERL = String.raw`
use Socket;
my ($path, $ready) = @ARGV;
socket(S, AF_UNIX, SOCK_STREAM, 0) && connect(S, sockaddr_un($path)) or die "Cannot connect to $path: $!\n";
syswrite STDOUT, $ready;
sub copy {
  my ($from, $to) = @_;
  while (sysread $from, my $data, 65536) { substr($data, 0, syswrite($to, $data) || return) = "" while length $data }
}
defined(my $child = fork) or die "Cannot fork: $!\n";
$SIG{PIPE} = "IGNORE";
if (!$child) { copy(\*STDIN, \*S); shutdown S, 1; exit }
copy(\*S, \*STDOUT);
kill "KILL", $child;
waitpid $child, 0;`;

const PYTHON = `
import os, socket, sys, threading
path, ready = sys.argv[1:]
s = socket.socket(socket.AF_UNIX)
try: s.connect(path)
except OSError as error: sys.exit("Cannot connect to %s: %s" % (path, error.strerror))
os.write(1, ready.encode())
def copy(source, sink):
    try:
        for data in iter(lambda: os.read(source, 65536), b""):
            while data: data = data[os.write(sink, data):]
    except OSError: pass
def send():
    copy(0, s.fileno())
    s.shutdown(socket.SHUT_WR)
threading.Thread(target=send, daemon=True).start()
copy(s.fileno(), 1)
os._exit(0)`;

const BRIDGE = `
if perl -MSocket -e 1 2>/dev/null; then exec perl -e "$2" "$1" "$READY"; fi
for python in python3 /usr/libexec/platform-python; do
  if command -v $python >/dev/null; then exec $python -IBc "$3" "$1" "$READY"; fi
done
echo "Reaching $1 through sudo needs perl or python3: install one, or log in as root" >&2
exit 1`;

export function socketDialer(transport: Transport, shell: RootShell): (path: string) => Promise<Duplex> {
  let root: boolean | undefined;
  return async function dialSocket(path) {
    root ??= (await transport.exec('[ "$(id -u)" = 0 ]')).code === 0;
    const bridge = () => shell.open(BRIDGE, [path, PERL, PYTHON], { eager: true });
    // sshd does not say why it will not forward to a socket. The bridge either works or gives the reason.
    return root ? transport.dialUnix(path).catch(bridge) : bridge();
  };
}
