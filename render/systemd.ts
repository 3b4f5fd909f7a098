// Where units live, and how text gets through systemd's parsers unchanged.
import { KUBELET_UNIT } from '../cluster/paths.ts';

export function unitPath(unit: string): string {
  return `/etc/systemd/system/${unit}`;
}

/** One argument of an Exec line, with no specifier or variable expanded. */
export function execWord(text: string): string {
  return JSON.stringify(text).replace(/[%$]/g, '$&$&');
}

/** A line of an EnvironmentFile such that `$NAME`, in an Exec line, gives exactly these arguments. */
export function argumentsVariable(name: string, args: string[]): string {
  const words = args.map((word) => word.replace(/[\s"'\\]/g, '\\$&'));
  return `${name}="${words.join(' ').replace(/["\\$`]/g, '\\$&')}"\n`;
}

/** For a [Service] section. */
export function environmentLines(variables: Record<string, string> = {}): string {
  return Object.entries(variables)
    .map(([name, value]) => `Environment=${JSON.stringify(`${name}=${value}`).replaceAll('%', '%%')}\n`)
    .join('');
}

export const KUBELET_UNIT_FILE = unitPath(KUBELET_UNIT);

export const KUBELET_DROP_IN = `${KUBELET_UNIT_FILE}.d/10-kubeadm.conf`;

export const KUBELET_UNIT_FILES = [KUBELET_UNIT_FILE, KUBELET_DROP_IN];
