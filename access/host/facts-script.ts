import { CA_CERT_DIRS, CNI_CONFIG_DIR, CNI_PLUGIN_DIR, CNI_PLUGINS, PROGRAMS } from '../../cluster/facts.ts';
import { KUBELET_DIR, KUBERNETES, MANIFESTS, STATE } from '../../cluster/paths.ts';

/** kubeadm's list, in its order. */
const CRI_SOCKETS = ['/var/run/containerd/containerd.sock', '/var/run/crio/crio.sock', '/var/run/cri-dockerd.sock'];

/** Beside these, the script looks up where etcd's manifest and containerd's settings put their data. */
const WRITTEN_FOLDERS = [KUBELET_DIR, '/var/lib/containers/storage', '/var/log', '/var/log/pods', STATE];

/** A shell condition. */
export const UFW_IS_ON = String.raw`[ -r /etc/ufw/ufw.conf ] && grep -qi '^ENABLED=.\?yes' /etc/ufw/ufw.conf`;

const MAX_MANIFEST_BYTES = 262_144;

/**
 * Prints NUL, a key, NUL and a value, again and again; a key may repeat. It only reads, and fails when something
 * that exists cannot be read.
 */
export const FACTS_SCRIPT = String.raw`
set -e
key() { printf '\000%s\000' "$1"; }
put() { printf '\000%s\000%s' "$1" "$2"; }
line() { key "$1"; if [ -e "$2" ]; then read -r text <"$2" || [ -r "$2" ]; printf %s "$text"; text=; fi; }
whole() { key "$1"; if [ -e "$2" ]; then cat "$2"; fi; }
matching() { grep "$@" || [ $? = 1 ]; }

key began; date +%s.%N
uid=$(id -u); put uid "$uid"
key machine; uname -m
line hostname /proc/sys/kernel/hostname
line machineId /etc/machine-id
line bootId /proc/sys/kernel/random/boot_id
line ipv4 /proc/sys/net/ipv4/ip_forward
line ipv6All /proc/sys/net/ipv6/conf/all/forwarding
line ipv6Default /proc/sys/net/ipv6/conf/default/forwarding
line memory /proc/meminfo
key cpus; matching -c '^processor' /proc/cpuinfo
whole swaps /proc/swaps
if [ -e /sys/fs/cgroup/cgroup.controllers ]; then line cgroup2 /sys/fs/cgroup/cgroup.controllers
else whole cgroup1 /proc/cgroups; fi
key listening; for f in /proc/net/tcp /proc/net/tcp6; do if [ -e $f ]; then matching ' 0A ' $f; fi; done

for f in ${CRI_SOCKETS.join(' ')}; do if [ -S $f ]; then put criSocket unix://$f; fi; done
for f in ${CA_CERT_DIRS.join(' ')}; do if [ -d $f ]; then put caCertDir $f; fi; done
for f in ${PROGRAMS.join(' ')}; do if command -v $f >/dev/null; then put program $f; fi; done
for f in ${CNI_PLUGINS.join(' ')}; do if [ -x ${CNI_PLUGIN_DIR}/$f ]; then put cniPlugin $f; fi; done
for f in ${CNI_CONFIG_DIR}/*.conf ${CNI_CONFIG_DIR}/*.conflist ${CNI_CONFIG_DIR}/*.json; do
  if [ -f "$f" ]; then put cniConfig "$f"; fi
done
for f in ${KUBERNETES}/kubelet.conf ${KUBERNETES}/bootstrap-kubelet.conf; do
  if [ -e $f ]; then put kubeconfig $f; fi
done

if command -v ip >/dev/null; then
  key addresses; ip -o address show
  key routes; ip -o -4 route show
  if [ -e /proc/net/if_inet6 ]; then ip -o -6 route show; fi
fi

key sessionEnvironment; printf 'HTTPS_PROXY=%s\nhttps_proxy=%s\nNO_PROXY=%s\nno_proxy=%s\n' \
  "$HTTPS_PROXY" "$https_proxy" "$NO_PROXY" "$no_proxy"
key fileEnvironment; if [ -e /etc/environment ]; then matching -ai _proxy= /etc/environment; fi
if [ -d /run/systemd/system ]; then
  key resolved; systemctl show -p ActiveState systemd-resolved.service
  text=$(systemctl show-environment); put systemdEnvironment "$text"; text=
fi

# A process may end between any two of these reads.
line self /proc/self/stat
for f in /proc/[0-9]*; do
  read -r name <$f/comm || continue
  if [ "$name" = kubelet ] && read -r stat <$f/stat; then put kubelet "$stat"; fi
  if [ "$name" = firewalld ]; then put firewall firewalld; fi
done 2>/dev/null
if ${UFW_IS_ON}; then put firewall ufw; fi

if [ "$uid" = 0 ]; then
  line productUuid /sys/class/dmi/id/product_uuid
  # Like the kubelet, this passes over hidden files and folders.
  for f in ${MANIFESTS}/*; do
    [ -f "$f" ] || continue
    text=$(head -c ${MAX_MANIFEST_BYTES} "$f")
    put manifestPath "$f"; put manifestText "$text"
  done
fi
# These only explain a fault, so a disk that hangs or a setting that cannot be read fails nothing.
etcd=$(sed -n 's/^[ "-]*--data-dir=\([^"]*\).*/\1/p' ${MANIFESTS}/etcd.yaml 2>/dev/null | tail -n 1)
images=$(sed -n "/^ *\[/q; s/^ *root *= *[\"']\([^\"']*\).*/\1/p" /etc/containerd/config.toml 2>/dev/null | tail -n 1)
[ -n "$images" ] || images=/var/lib/containerd
set --
for f in "$etcd" "$images" ${WRITTEN_FOLDERS.join(' ')}; do
  if [ -d "$f" ]; then put folder "$f"; set -- "$@" "$f"; fi
done
key disks; [ $# = 0 ] || timeout -k 1 5 df -B1 --output=used,avail,itotal,iavail,target,file -- "$@" 2>/dev/null || :
key ended; date +%s.%N
`;
