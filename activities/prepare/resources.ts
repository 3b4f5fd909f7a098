import type { HostBaseline } from '../../cluster/preparation.ts';
import type { Site } from '../../cluster/site.ts';
import { RUNTIME_PROGRAMS } from '../../cluster/sources.ts';
import type { Node } from '../../cluster/spec.ts';
import type { Resource } from '../resources/converge.ts';
import type { Attempt } from '../runtime/attempt.ts';
import { adoptRuntime } from './adopt-runtime.ts';
import { furtherImages } from './images.ts';
import { modules, modulesFor, sysctls } from './kernel.ts';
import type { LazyResource } from './mend.ts';
import { PACKAGE_SIGNS, packages } from './packages.ts';
import { firewall, selinux, swap } from './policies.ts';
import { program, PROGRAM_SIGNS, withRuntimePlugins } from './programs.ts';
import { provedRuntime, UNPROVED_SIGN } from './runtime-change.ts';
import { formerRegistries, REGISTRY_SIGNS, runtime } from './runtime.ts';
import { ufw } from './ufw.ts';

const SIGNS = [...PACKAGE_SIGNS, ...PROGRAM_SIGNS, ...REGISTRY_SIGNS, UNPROVED_SIGN];

/** All share one look at the host, until one of them changes it. */
export function preparation(
  at: Attempt,
  site: Site,
  node: Node,
): { firewalls: Resource[]; policies: Resource[]; rest: Resource[] } {
  let look: Promise<HostBaseline> | undefined;
  const found = () =>
    (look ??= at.host
      .baseline(SIGNS, modulesFor(site.settings))
      .then((seen) => withRuntimePlugins(at, site.settings, node, seen)));
  const resourceOf = (mend: LazyResource): Resource => ({
    check: async (pending) => (await (await mend(await found()))?.check(pending)) ?? [],
    async apply(differences) {
      await (await mend(await found()))?.apply(differences);
      look = undefined;
    },
  });
  const runtimeParts = [
    adoptRuntime(at, site, node),
    ...RUNTIME_PROGRAMS.map((name) => program(name, at, site, node)),
    ...runtime(at, site, node),
  ];
  return {
    firewalls: [firewall, ufw].map((each) => resourceOf(each(at, site, node))),
    policies: [swap, selinux, firewall, ufw].map((policy) => resourceOf(policy(at, site, node))),
    rest: [
      ...[packages, modules, sysctls].map((each) => resourceOf(each(at, site, node))),
      provedRuntime(at, node, runtimeParts.map(resourceOf), { found, forget: () => (look = undefined) }),
      ...[formerRegistries, furtherImages].map((each) => resourceOf(each(at, site, node))),
    ],
  };
}

export function preparationResources(at: Attempt, site: Site, node: Node): Resource[] {
  const { policies, rest } = preparation(at, site, node);
  return [...policies, ...rest];
}
