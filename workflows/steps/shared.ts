// Steps that several runbooks share.
import { duplicateIdentities } from '../../cluster/gates/preflight-identity.ts';
import type { SuppliedCas } from '../../cluster/inputs.ts';
import type { PhaseIn } from '../../cluster/phases.ts';
import { Failure } from '../../cluster/problem.ts';
import { asListed, assertOwnName } from '../../cluster/replies.ts';
import type { Site } from '../../cluster/site.ts';
import type { HostSpec, Node } from '../../cluster/spec.ts';
import type { Operation, Run } from '../runtime/operation.ts';
import type { Mode } from '../runtime/step.ts';

/** Looks at a host, checks it, and makes it known to the operation. */
export function preflight(op: Operation, spec: HostSpec, ignore: string[] = []): Promise<Node> {
  const { id, name, members } = op.record;
  const subject = op.hosts.get(spec.address)?.node ?? spec;
  return op.step(subject, 'preflight', async (run) => {
    const expected = { cluster: { id, name }, member: members.find(({ address }) => address === spec.address), ignore };
    const site = { ...op.site(), firewalled: op.input.basis.firewalled };
    const { warnings, ...said } = await run.on(spec, 'preflight', site, spec, expected);
    const { node, member } = asListed(spec, said);
    if (op.hosts.get(spec.address)?.node.name !== node.name) {
      if (op.isBatch) throw renamed(node);
      const known = new Map(
        [...members, ...[...op.hosts.values()].map((host) => host.member), member].map((each) => [each.address, each]),
      );
      const duplicates = duplicateIdentities([...known.values()]);
      if (duplicates.length > 0) throw new Failure('refused', ...duplicates);
      op.status.progress.warnings.push(...warnings);
    }
    op.hosts.set(spec.address, { node, member });
    return node;
  });
}

/** Only the operation knows every other host's name. */
function renamed({ address, name }: Node): Failure {
  const reason = `It now calls itself ${name}, which is not the name in the plan.`;
  const remedy = 'Give it its name back and retry, or run `slipway cancel` and plan again.';
  return new Failure('refused', { name: 'Renamed', host: address, reason, remedy });
}

/** The CAs travel sealed to a key that is made on the receiving host for this attempt. */
export async function copyAuthorities(run: Run, site: Site, node: Node): Promise<void> {
  const publicKey = await run.on(node, 'requestAuthorities', site);
  if (publicKey !== null)
    await run.on(node, 'importAuthorities', await run.anywhere('exportAuthorities', site, publicKey));
}

/** So do the user's own, from the executor, where a host without a queue is reached. */
export async function sealedCas(run: Run, site: Site, node: Node, supplied: SuppliedCas): Promise<string> {
  const publicKey = await run.on(node, 'offerAuthoritiesKey');
  return run.on({ ...node, queue: undefined }, 'sealSuppliedCas', site, supplied, publicKey);
}

export function certs(
  op: Operation,
  site: Site,
  node: Node,
  renewBefore = 0,
  mode?: Mode,
  keepNames = false,
): Promise<void> {
  return op.step(
    node,
    'certs',
    async (run) => {
      await copyAuthorities(run, site, node);
      await run.on(node, 'certs', site, node, renewBefore, keepNames);
    },
    mode,
  );
}

export function kubeconfig(op: Operation, site: Site, node: Node, renewBefore = 0, mode?: Mode): Promise<void> {
  return op.on(node, 'kubeconfig', mode).kubeconfig(site, node, renewBefore);
}

export function kubeletCertificate(op: Operation, site: Site, node: Node, renewBefore = 0, mode?: Mode): Promise<void> {
  return op.step(
    node,
    'kubeconfig/kubelet',
    async (run) => {
      const publicKey = await run.on(node, 'requestKubeletCertificate', site, node, renewBefore);
      if (publicKey === null) return;
      assertOwnName(node, [...op.record.members, ...op.nodes]);
      await run.on(
        node,
        'installKubeletCertificate',
        await run.anywhere('signKubeletCertificate', site, node.name, publicKey),
      );
    },
    mode,
  );
}

/** With `former`, an addon whose new pods do not come up goes back to it. */
export function applyObjects(op: Operation, site: Site, phases: PhaseIn<'config' | 'addon'>[], former?: Site) {
  const mode = former ? 'committed' : 'safe';
  return op.together(phases.map((phase) => op.anywhere(undefined, phase, mode).applyObjects(phase, site, former)));
}
