// Common reasons why a component is not up, in the component's own words. The first that matches counts.

const CURES: [words: RegExp, cure: string][] = [
  [
    /unknown flag|flag provided but not defined|invalid (argument|(boolean )?value) ".*" for /,
    'Correct that flag in extraArgs, kubeletArgs or a patch, and run `slipway apply`. It also undoes an edit by hand.',
  ],
  [
    /running with swap on/,
    'Run `swapoff -a` and take swap out of /etc/fstab, or set failSwapOn: false in the KubeletConfiguration.',
  ],
  [
    /validate (service connection|CRI)|unknown service runtime\.v1|containerd\.sock: connect/,
    'Start the container runtime. For containerd, also check that "cri" is not in disabled_plugins.',
  ],
  [
    /cgroup driver|expected cgroupsPath to be of format/,
    "Give the kubelet and the runtime the same cgroup driver: SystemdCgroup = true in containerd's config.toml.",
  ],
  [
    /cgroup v1/,
    'Boot with systemd.unified_cgroup_hierarchy=1, or set failCgroupV1: false in the KubeletConfiguration.',
  ],
  [/address already in use/, 'Stop the program that has that port. `ss -ltnp` names it.'],
  [
    /cannot assign requested address|node IP: .* not found in the host/,
    'The host no longer has that address. Give it back, or write the new one in the cluster file and run `slipway apply`.',
  ],
  [
    /certificate has expired|is not yet valid|client certificate.* is expired|bootstrap-kubelet\.conf: no such file/,
    "Check the host's clock. If it is right, run `slipway certs renew`.",
  ],
  [/no space left on device/, 'Make room on the disk. `slipway status` names it.'],
  [
    /too many open files|inotify/,
    'Raise fs.inotify.max_user_instances and fs.inotify.max_user_watches in /etc/sysctl.d, and run `sysctl --system`.',
  ],
  [
    /Loop .* detected/,
    "The node's resolv.conf leads back to CoreDNS. Set resolvConf in the KubeletConfiguration to a file with the real name servers.",
  ],
  [/Corefile:\d+|^plugin\/\w+: /, 'Correct the Corefile: `kubectl -n kube-system edit configmap coredns`.'],
  [
    /:443: (i\/o timeout|connect: no route to host)/,
    "The pod cannot reach the API's Service. Check kube-proxy on its node, and that no firewall drops forwarded packets.",
  ],
  [
    /ErrImage|ImagePullBackOff|[Ff]ailed to pull|InvalidImageName/,
    "Check the image's name and tag, and that the host reaches its registry. On a closed network, set artifacts.bundle.",
  ],
  [
    /failed to find plugin|cni plugin not initialized/,
    "Run `slipway apply`, which puts the builtin network back. With network: none, check your pod network's pods.",
  ],
  [
    /no IP addresses available in range/,
    "The node's pod range is used up. Lower maxPods, or move pods to other nodes.",
  ],
  [/OOMKilled/, 'Raise its memory limit. For CoreDNS, that is a patch for corednsdeployment.'],
  [
    /0\/\d+ nodes are available/,
    'No node can take the pod. Uncordon one, make room on it, or remove the taint that is named.',
  ],
  [
    /failed calling webhook|admission webhook/,
    'Mend or delete that webhook: `kubectl get mutatingwebhookconfigurations,validatingwebhookconfigurations`.',
  ],
  [
    /nf_conntrack_max|nf_conntrack\/parameters/,
    "The host may not size the kernel's connection table. Set conntrack.maxPerCore: 0 in the KubeProxyConfiguration.",
  ],
  [/differs from state checkpoint/, 'Run `slipway apply`, which drains the node and clears the checkpoint.'],
  [
    /has been permanently removed|has already been bootstrapped/,
    "Run `slipway apply`: it sets the member's data aside, and joins it anew.",
  ],
  [
    /exec format error/,
    "The program is for another architecture than the host's. Check artifacts and imageRepository.",
  ],
  [
    /open \/\S+: no such file or directory/,
    'Put that file on the host. A static pod also needs it mounted, with extraVolumes.',
  ],
];

export function cureFor(cause: string | undefined): string | undefined {
  return CURES.find(([words]) => words.test(cause ?? ''))?.[1];
}
