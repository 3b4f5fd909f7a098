// One operator's connections to the fake hosts, and the faults on them.
import type { Host } from '../../access/host.ts';
import { transient } from './etcd.ts';
import { hostOf } from './host.ts';
import type { World } from './world.ts';

/** The methods that give a client at once, each with those of the client's methods that change something. */
const CLIENTS: Record<string, RegExp> = {
  fenced: /./,
  runtime: /^(pull|removePod)$/,
  etcd: /^(addLearner|promote|remove|update|moveLeader|compact|defragment|disarm)$/,
  kubernetes: /^(apply|patch|delete|evict)$/,
};

export interface Change {
  /** The machine that it went to or through. */
  host: string;
  /** Such as `fenced.write` or `etcd.promote`. */
  call: string;
  args: unknown[];
}

export class Line {
  /** Every call that may have changed something, in order. */
  readonly changes: Change[] = [];
  /** Why the far end turned changes down. */
  readonly errors: unknown[] = [];
  /** Runs before a change arrives, and may hold it up. */
  before: (change: Change) => unknown = () => undefined;
  /** Runs once a change is made. If it gives true, the reply is lost. */
  after: (change: Change) => unknown = () => undefined;
  /** Nothing gets through any more, as when the operator's process is killed. */
  cut = false;
  readonly #waiting = new Set<() => void>();
  readonly #world: World;

  constructor(world: World) {
    this.#world = world;
  }

  /** Its callers hear no more, but a change that is held up on its way may yet arrive. */
  sever(): void {
    this.cut = true;
    for (const abandon of this.#waiting) abandon();
  }

  readonly host = ({ address }: { address: string }): Host => {
    const machine = this.#world.machines.get(address);
    if (!machine) throw new Error(`There is no machine at ${address}.`);
    const lost = () => transient('SSH', `The connection to ${address} was lost.`);

    const over = (client: object, kind?: string) => {
      const methods = Object.entries(client).map(([name, method]) => {
        if (!kind && name in CLIENTS) return [name, (...args: unknown[]) => over(method(...args), name)];
        if (name === 'close') return [name, method];
        const call = async (...args: unknown[]) => {
          const change = kind && CLIENTS[kind]?.test(name) && { host: machine.name, call: `${kind}.${name}`, args };
          if (change && !this.cut) await this.before(change);
          if (this.cut || !machine.up) throw lost();
          const result = await method(...args).catch((error: unknown) => {
            if (change) this.errors.push(error);
            throw error;
          });
          if (change) this.changes.push(change);
          if (change && this.after(change) === true) throw lost();
          return result;
        };
        const answered = (...args: unknown[]) =>
          new Promise((resolve, reject) => {
            const abandon = () => setImmediate(() => reject(lost()));
            this.#waiting.add(abandon);
            call(...args)
              .then(resolve, reject)
              .finally(() => this.#waiting.delete(abandon));
          });
        return [name, answered];
      });
      return Object.fromEntries(methods);
    };
    return over(hostOf(machine));
  };
}
