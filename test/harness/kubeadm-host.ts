// A lab host as someone who uses kubeadm has it: the kubelet comes from a package.
import type { LabHost } from '../lab/index.ts';

const UNIT = `[Unit]
Description=kubelet: The Kubernetes Node Agent
Wants=network-online.target
After=network-online.target
StartLimitIntervalSec=0

[Service]
ExecStart=/usr/bin/kubelet
Restart=always
RestartSec=10

[Install]
WantedBy=multi-user.target
`;

const DROP_IN = `[Service]
Environment="KUBELET_KUBECONFIG_ARGS=--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --kubeconfig=/etc/kubernetes/kubelet.conf"
Environment="KUBELET_CONFIG_ARGS=--config=/var/lib/kubelet/config.yaml"
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
EnvironmentFile=-/etc/default/kubelet
ExecStart=
ExecStart=/usr/bin/kubelet $KUBELET_KUBECONFIG_ARGS $KUBELET_CONFIG_ARGS $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS
`;

/**
 * Builds a `kubelet` package on the host and installs it with dpkg. The unit is enabled, and left for kubeadm to start.
 * Upstream ships the drop-in in its `kubeadm` package; here one package owns both.
 */
export async function installKubeletAsPackage(host: LabHost, version: string): Promise<void> {
  const control = `Package: kubelet
Version: ${version}-1.1
Architecture: all
Maintainer: Slipway's lab
Description: Kubernetes node agent
`;
  const files = {
    'DEBIAN/control': control,
    'DEBIAN/conffiles': '/etc/default/kubelet\n',
    'etc/default/kubelet': 'KUBELET_EXTRA_ARGS=\n',
    'usr/lib/systemd/system/kubelet.service': UNIT,
    'usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf': DROP_IN,
  };
  const writes = Object.entries(files).map(
    ([path, text]) => `install -D -m 644 /dev/stdin root/${path} <<'END'\n${text}END`,
  );
  await host.sh(`
set -e
umask 022
work=$(mktemp -d /var/tmp/kubelet-package.XXXXXX)
trap 'rm -rf "$work"' EXIT
cd "$work"
${writes.join('\n')}
install -D -m 755 /lab/${version}/kubelet root/usr/bin/kubelet
install -d root/etc/kubernetes/manifests root/var/lib/kubelet
dpkg-deb --root-owner-group -Znone --build root kubelet.deb
dpkg --force-confold --install kubelet.deb
systemctl daemon-reload
systemctl enable kubelet.service
`);
}
