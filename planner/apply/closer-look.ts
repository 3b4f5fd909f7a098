// The second half of a plan: a closer look at each host in scope, and at the API.
import type { Contents } from '../../activities/managed-files/delivery.ts';
import type { Read } from '../../activities/runtime/contract.ts';
import { ANNOTATE, beyondKubeadms } from '../../cluster/adoption.ts';
import { waive } from '../../cluster/gates/preflight.ts';
import { matchesNoHost } from '../../cluster/host-words.ts';
import type { PlanOptions } from '../../cluster/intent.ts';
import { filesOn } from '../../cluster/managed-files.ts';
import { isVital, phasesIn } from '../../cluster/phases.ts';
import { type Change, UNCOMPARED } from '../../cluster/plan.ts';
import { runtimeSettingsIn } from '../../cluster/preparation.ts';
import { Failure, messageOf, type Problem } from '../../cluster/problem.ts';
import { type RouteTable, routeTableOf } from '../../cluster/route-table.ts';
import { atVersion, isControlPlane, movesEndpoint, recordedSite, rolloutOf, type Site } from '../../cluster/site.ts';
import type { Cluster, HostSpec, Node } from '../../cluster/spec.ts';
import type { Survey } from '../../cluster/survey.ts';
import { EMULATORS, isTried, whyNotEmulate } from '../../cluster/trial.ts';
import { minorOf } from '../../cluster/versions.ts';
import { strayWords } from '../../config/managed-files.ts';
import { firewalledOf, hostRangesOf } from '../../inspect/survey.ts';
import { flagsOf } from '../../render/pod-flags.ts';
import { staticPod } from '../../render/static-pods.ts';
import type { AssessedHost, Assessment } from './assess.ts';

export class CloserLook {
  readonly unhealthy: string[] = [];
  readonly ignore: string[];
  readonly site: Site;
  readonly server: HostSpec | undefined;
  readonly #routes: RouteTable;
  #shown: Contents = {};

  constructor(
    readonly read: Read,
    readonly cluster: Cluster,
    readonly survey: Survey,
    readonly found: Assessment,
    options: PlanOptions,
    readonly adoptees: string[],
  ) {
    this.ignore = found.skip.includes('preflight') ? ['all'] : options.ignorePreflightErrors;
    this.site = {
      ...recordedSite(cluster, survey.record),
      hostRanges: hostRangesOf(survey),
      firewalled: firewalledOf(survey),
    };
    this.#routes = routeTableOf(survey.nodes ?? []);
    this.server = cluster.hosts.find(({ address }) => address === survey.server);
  }

  /** Workers join at the old minor, rather than wait for a trial to end. */
  get joinsFirst(): boolean {
    return isTried(this.cluster.rollout.trial, this.found.present, this.found.upgrades[0]);
  }

  note({ errors, warnings }: { errors: Problem[]; warnings: Problem[] }): void {
    this.found.errors.push(...errors);
    this.found.warnings.push(...warnings);
  }

  /** Refuses unless the executor has the source of every managed file. */
  async managedFiles(): Promise<void> {
    const { cluster, found } = this;
    const [first] = cluster.hosts;
    if (!cluster.settings.files || !first) return;
    this.#shown = await this.read({ ...first, queue: undefined }, 'shownFiles', this.site);
    const names = found.hosts.flatMap(({ plan }) => [plan.name, plan.address]);
    const stray = names.includes(undefined) ? [] : cluster.settings.files;
    for (const file of stray) {
      for (const word of strayWords(file, cluster, names))
        found.errors.push(matchesNoHost('ManagedFile', `${word}, in the hosts of ${file.path},`));
    }
  }

  #showing(node: Node): Site {
    const own = filesOn(this.site.settings, node).map(({ digest }) => digest);
    return {
      ...this.site,
      shownFiles: Object.fromEntries(Object.entries(this.#shown).filter(([digest]) => own.includes(digest))),
    };
  }

  /** A host that stops answering half-way counts as unreachable. A refusal refuses the whole plan. */
  async look(host: AssessedHost): Promise<void> {
    const { plan, known } = host;
    if (!known || !['join', 'change', 'move'].includes(plan.action)) return;
    try {
      await (plan.action === 'join' ? this.#newcomer(host, known.node) : this.#member(host, known.node));
      if (isControlPlane(known.node) && plan.action !== 'none')
        await this.#flagFiles(known.node, plan.action !== 'join');
    } catch (error) {
      if (!(error instanceof Failure)) throw error;
      if (error.kind === 'refused' || plan.action === 'move') this.found.errors.push(...error.problems);
      else if (plan.action === 'change') Object.assign(plan, { action: 'unreachable', note: error.message });
      else this.found.warnings.push(...error.problems);
    }
  }

  async #newcomer({ spec, seen, plan }: AssessedHost, node: Node): Promise<void> {
    const { read, site, found } = this;
    if (seen && !seen.record?.joined) this.note(await read(node, 'runChecks', site, spec, seen, this.ignore));
    if (node.prepare ?? site.settings.virtualIp ?? site.settings.files)
      plan.changes = await read(node, 'inspectNewcomer', this.#showing(node), node, found.skip);
    const versions =
      isControlPlane(node) || this.joinsFirst ? [found.present, ...found.upgrades] : [site.settings.version];
    for (const version of versions) await read(node, 'rehearse', atVersion(site, version), node);
  }

  async #member({ plan, seen }: AssessedHost, node: Node): Promise<void> {
    const { read, site, server, survey, found } = this;
    const { skip, upgrades } = found;
    const renewBefore = upgrades.length === 0 ? 0 : (survey.record?.upgrade?.startedAt ?? Date.now());
    const live = survey.nodes?.find(({ name }) => name === node.name);
    const afterHook = rolloutOf(this.cluster, node).hooks.after !== undefined;
    const [changes, marks] = await Promise.all([
      read(node, 'inspectHost', this.#showing(node), node, {
        routes: this.#routes,
        renewBefore,
        skip,
        afterHook,
        kubeletVersion: live?.version,
        uncordon: live?.cordonedBySlipway,
      }),
      server ? read(server, 'inspectNode', site, node, skip) : [],
      ...upgrades.slice(0, -1).map((version) => read(node, 'rehearse', atVersion(site, version), node)),
    ]);
    if (seen && upgrades.length > 0)
      this.note(await read(node, 'upgradeChecks', site, node, seen.facts, upgrades, this.ignore));
    if (runtimeSettingsIn(site.settings).length > 0)
      found.warnings.push(...(await read(node, 'runtimeWarnings', site, node)));
    // A virtual IP is Slipway's to bring up, so that one is proved only during the change.
    if (survey.record && movesEndpoint(this.cluster, survey.record.applied) && !site.settings.virtualIp && server)
      found.errors.push(...(await read(node, 'endpointProblems', site, true)));
    // Whatever is down also differs, unless its phase was left out.
    const suspect = isControlPlane(node) && plan.action !== 'move' && (changes.length > 0 || skip.some(isVital));
    const componentsDown = suspect ? await read(node, 'componentsDown', site, node) : [];
    if (componentsDown.length > 0) {
      this.unhealthy.push(node.address);
      plan.note = `Repaired first: ${componentsDown.join('; ')}.`;
    }
    const cordon = live?.cordonedBySlipway
      ? 'still cordoned by Slipway'
      : !survey.nodes && isControlPlane(node) && UNCOMPARED;
    const uncordon: Change[] =
      cordon && !skip.includes('kubelet-start')
        ? [{ phase: 'kubelet-start', what: `Node ${node.name}`, reason: cordon }]
        : [];
    // To list the labels and taints that are Slipway's is part of adopting a host.
    const marked = marks.filter(({ reason }) => reason !== ANNOTATE || !this.adoptees.includes(node.address));
    plan.changes = [...changes, ...marked, ...uncordon];
    const newMinor = live !== undefined && minorOf(live.version) !== minorOf(site.settings.version);
    plan.drain = (newMinor && !skip.includes('kubelet-start')) || changes.some(({ drains }) => drains);
    if (plan.changes.length === 0 && plan.action !== 'move') plan.action = 'none';
  }

  /** A member's before hook may be what writes them. */
  async #flagFiles(node: Node, isMember: boolean): Promise<void> {
    const severity = isMember && this.cluster.rollout.hooks.before ? 'warning' : 'error';
    const absent = await this.read(node, 'absentFlagFiles', this.site, node);
    this.note(
      waive(
        absent.map((problem) => ({ ...problem, severity, waivable: true })),
        [...this.ignore, ...node.ignorePreflightErrors],
      ),
    );
  }

  async objects(): Promise<Change[]> {
    const { read, site, server, survey, found } = this;
    if (survey.record?.stage !== 'running') return [];
    if (server)
      return beyondKubeadms(
        await read(server, 'inspectObjects', site, found.skip),
        survey.record.applied,
        site.settings,
      );
    const phases = phasesIn('config', 'addon').filter((phase) => !found.skip.includes(phase));
    return phases.map((phase) => ({ phase, what: 'API objects', reason: UNCOMPARED }));
  }

  /** Each API server knows only of the requests that it has had itself. */
  async removedApis(): Promise<void> {
    if (this.found.upgrades.length === 0) return;
    const servers = this.found.hosts.filter(({ spec, known }) => isControlPlane(spec) && known?.member.joined);
    const answers = await Promise.all(
      servers.map(({ spec }) =>
        this.read(spec, 'removedApis', this.site).catch((error: unknown) => this.#unasked(spec, error)),
      ),
    );
    const byReason = new Map(answers.flat().map((problem) => [problem.reason, problem]));
    this.note(
      waive(
        [...byReason.values()].map((problem) => ({ ...problem, severity: 'error', waivable: true })),
        this.ignore,
      ),
    );
  }

  #unasked({ address: host }: HostSpec, error: unknown): [] {
    const reason = `Its API server could not be asked which removed APIs are in use: ${messageOf(error)}`;
    this.found.warnings.push({ name: 'RemovedAPIs', host, reason, remedy: 'Plan again once it answers.' });
    return [];
  }

  async emulation(): Promise<void> {
    const { read, site, server, found } = this;
    if (!server || !isTried(this.cluster.rollout.trial, found.present, found.upgrades.at(-1))) return;
    const alpha = await read(server, 'alphaGates', site);
    const nodes = found.hosts.flatMap(({ known }) => (known && isControlPlane(known.node) ? known.node : []));
    for (const component of EMULATORS) {
      const flags = nodes.flatMap((node) => flagsOf(staticPod(component, site.settings, node)));
      found.errors.push(...whyNotEmulate(component, flags, alpha));
    }
  }

  async podCreation(): Promise<void> {
    if (this.found.upgrades.length > 0 && this.server)
      this.found.errors.push(...(await this.read(this.server, 'podCreationProblems', this.site)));
  }

  async foreignEndpoint(): Promise<void> {
    const first = this.site.controlPlane[0];
    if (
      (this.survey.record?.stage ?? 'new') !== 'new' ||
      !first ||
      !(await this.read(first, 'endpointServes', this.site))
    )
      return;
    this.found.errors.push({
      name: 'EndpointInUse',
      reason: `A Kubernetes API server already answers at ${this.site.endpoint.host}:${this.site.endpoint.port}, so a cluster exists.`,
      remedy: "List that cluster's control-plane hosts in the file, or give the new cluster an endpoint of its own.",
    });
  }
}
