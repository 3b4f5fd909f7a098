// Swap, SELinux and the firewall. An operator may have set these on purpose, so they change only under a plan.
import { disablesSwap } from '../../cluster/preparation.ts';
import { refusal } from '../../cluster/problem.ts';
import type { Site } from '../../cluster/site.ts';
import type { Node } from '../../cluster/spec.ts';
import { listOf } from '../../cluster/words.ts';
import { firewallRules } from '../../render/firewalld.ts';
import { files } from '../resources/files.ts';
import type { Attempt } from '../runtime/attempt.ts';
import { type LazyResource, runCommand } from './mend.ts';
import { ownsRuntime } from './record.ts';

// Swap that is not in fstab comes from a unit of its own or from a generator, such as zram's. Masking stops both.
const SWAP_OFF = String.raw`
if [ -e /etc/fstab ]; then
  sed -i --follow-symlinks -E 's/^[[:space:]]*[^#[:space:]]+[[:space:]]+[^[:space:]]+[[:space:]]+swap([[:space:]]|$)/# Turned off by Slipway: &/' /etc/fstab
fi
units=$(systemctl list-units --type=swap --state=active --plain --no-legend --full)
for unit in $(printf '%s\n' "$units" | cut -d ' ' -f 1); do
  systemctl mask -q -- "$unit" || systemctl disable -q -- "$unit"
done
swapoff -a
systemctl daemon-reload`;

const PERMISSIVE = String.raw`
if [ -e /etc/selinux/config ]; then
  sed -i --follow-symlinks -E 's/^[[:space:]]*SELINUX=.?enforcing.*/SELINUX=permissive/I' /etc/selinux/config
fi
setenforce 0`;

export function swap(at: Attempt, { settings }: Site, node: Node): LazyResource {
  return ({ swap: { now, atBoot } }) => {
    const areas = now.length > 0 ? now : atBoot;
    if (areas.length === 0 || !disablesSwap(settings, node)) return undefined;
    const remedy = 'Free enough memory for what is swapped out, or set prepare.swap: keep and failSwapOn: false.';
    const failure = { name: 'Swap', reason: 'Swap could not be turned off.', remedy };
    return {
      check: () => Promise.resolve([{ what: 'swap', reason: `${areas.join(', ')} is turned off, now and at boot` }]),
      apply: () => runCommand(at, { script: SWAP_OFF, failure }),
    };
  };
}

export function selinux(at: Attempt, { settings }: Site, node: Node): LazyResource {
  return (found) => {
    const policy = settings.preparation?.selinux ?? (ownsRuntime(settings, node, found) ? undefined : 'keep');
    if (policy === 'keep' || !(found.selinuxEnforcing.now || found.selinuxEnforcing.atBoot)) return undefined;
    if (policy === undefined) {
      throw refusal(
        'SELinux',
        'SELinux is enforcing, and the runtime that Slipway installs comes with no policy for it.',
        'Choose in the file. `prepare: {selinux: permissive}` changes the mode for good. `prepare: {selinux: keep}` leaves it, for a host with container-selinux.',
      );
    }
    const remedy = 'Change the mode yourself, or set prepare.selinux: keep.';
    const failure = { name: 'SELinux', reason: 'SELinux could not be made permissive.', remedy };
    return {
      check: () => Promise.resolve([{ what: 'SELinux', reason: 'enforcing; becomes permissive, now and at boot' }]),
      apply: () => runCommand(at, { script: PERMISSIVE, failure }),
    };
  };
}

export function firewall(at: Attempt, site: Site, node: Node): LazyResource {
  return ({ firewalld }) => {
    if (!firewalld || site.settings.preparation?.firewall === 'keep') return undefined;
    const rules = firewallRules(site, node);
    const written = files(at, rules.files);
    const closed = [...rules.openings].flatMap(([word, opening]) => (firewalld.includes(word) ? [] : opening));
    const remedy = 'It must be firewalld 0.9 or later. Or open the ports yourself, and set prepare.firewall: keep.';
    const failure = { name: 'Firewall', reason: "firewalld did not load the cluster's rules.", remedy };
    return {
      check: async (pending) => [
        ...(closed.length > 0 ? [{ what: 'firewalld', reason: `is reloaded, and opens ${listOf(closed)}` }] : []),
        ...(await written.check(pending)),
      ],
      async apply(differences) {
        const paths = rules.files.map(({ path }) => path);
        const before = await at.host.read(paths);
        await written.apply(differences);
        // A reload with faulty rules would leave firewalld on its defaults.
        await runCommand(at, { script: 'firewall-cmd -q --check-config', failure }).catch(async (error: unknown) => {
          await at.change.write([...before].map(([path, file]) => ({ path, ...file })));
          await at.change.remove(paths.filter((path) => !before.has(path)));
          throw error;
        });
        await runCommand(at, { script: 'firewall-cmd -q --reload', failure });
      },
    };
  };
}
