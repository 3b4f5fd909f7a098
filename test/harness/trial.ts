import assert from 'node:assert/strict';
import { rm } from 'node:fs/promises';
import { type ClusterFileOptions, type Lab, type LabHost, openLab, startLab } from '../lab/index.ts';
import { Log } from './log.ts';
import { Operator } from './operator.ts';
import { buildPrograms, type Programs } from './program.ts';
import { kubeconfigOf, writeWrappers } from './wrappers.ts';

const KEEP = process.env.KEEP_LAB === '1';
/** The name of a lab that a failed chain has kept, to go on there with `-t`. */
const KEPT = process.env.KEPT_LAB;

/** A lab, the built program, an operator and their log. */
export class Trial {
  readonly operator: Operator;
  readonly kubeconfig: string;
  /** What the cluster should be. A test changes these before it writes the next file. */
  version: string;
  controlPlane: LabHost[];
  workers: LabHost[];

  private constructor(
    readonly lab: Lab,
    readonly programs: Programs,
    readonly log: Log,
    shape: Shape,
  ) {
    this.operator = new Operator(lab, programs, log);
    this.kubeconfig = kubeconfigOf(lab);
    this.version = shape.version;
    this.controlPlane = lab.hosts.slice(0, shape.controlPlane);
    this.workers = lab.hosts.slice(shape.controlPlane);
  }

  static async start(name: string, shape: Shape): Promise<Trial> {
    const log = new Log(name);
    const programs = await buildPrograms(name);
    const hosts = shape.controlPlane + shape.workers;
    const lab = await (KEPT ? openLab(KEPT) : startLab({ hosts, keep: KEEP }));
    await writeWrappers(lab, programs);
    log.say(`Lab ${lab.name} is up.`);
    return new Trial(lab, programs, log, shape);
  }

  get hosts(): LabHost[] {
    return [...this.controlPlane, ...this.workers];
  }

  /** Counted from 1, as in its name. */
  host(number: number): LabHost {
    const host = this.lab.hosts[number - 1];
    assert(host, `The lab has no host n${number}.`);
    return host;
  }

  anotherOperator(name: string): Operator {
    return new Operator(this.lab, this.programs, this.log, name);
  }

  /** Writes cluster.yaml, which commands read by default, unless `path` names another file. */
  writeFile(extra: Partial<ClusterFileOptions> = {}): Promise<string> {
    const { version, controlPlane, workers } = this;
    // Three dozen RSA keys take many seconds on shared cores, so only one-host clusters use kubeadm's default.
    const keys = this.lab.hosts.length > 1 && { encryptionAlgorithm: 'ECDSA-P256' };
    const configuration = { ...keys, ...extra.configuration };
    return this.lab.clusterFile({ version, controlPlane, workers, ...extra, configuration });
  }

  /** Gets the credentials for `kubectl` as a user would. */
  async logIn(): Promise<void> {
    await rm(this.kubeconfig, { force: true });
    await this.operator.run('kubeconfig', '--out', this.kubeconfig);
  }

  async create(extra?: Partial<ClusterFileOptions>): Promise<void> {
    await this.writeFile(extra);
    await this.operator.run('apply', '--yes');
    await this.logIn();
  }

  kubectl(...args: string[]): Promise<string> {
    return this.lab.kubectl(this.kubeconfig, '--request-timeout=30s', ...args);
  }

  async get(...args: string[]) {
    return JSON.parse(await this.kubectl('get', '--output=json', ...args));
  }

  async finish(failed: boolean): Promise<void> {
    const { lab, log } = this;
    if (failed) process.stderr.write(`\nThe end of ${log.path}:\n${log.tail(60)}\n`);
    await this.operator.crash();
    if (!failed || !KEEP) return lab.down();
    log.say(`The lab is kept. Its slipway and kubectl are in ${lab.dir}.`);
    log.say(`Take it down with: npm run lab -- --name ${lab.name} down`);
  }
}

export interface Shape {
  version: string;
  controlPlane: number;
  workers: number;
}
