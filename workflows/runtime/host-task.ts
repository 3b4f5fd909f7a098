// Work on one host that has a name and plain arguments, so that a child workflow can do it in the operation's place.
import type { HostSpec } from '../../cluster/spec.ts';
import type { Operation } from './operation.ts';

type Body<A> = (op: Operation, host: HostSpec, args: A) => Promise<unknown>;

export interface HostTask {
  name: string;
  argsOf(host: HostSpec): unknown;
  /** Does it in this workflow. */
  run(op: Operation, host: HostSpec): Promise<void>;
  /** Called in the operation itself, once for each host that got through. */
  done(host: HostSpec): void;
}

const BODIES = new Map<string, Body<never>>();

/**
 * Call it at the top level of a module. In a batch, `op` knows the control plane and the batch's own hosts only, and
 * may not save the record.
 */
export function defineHostTask<A>(name: string, body: Body<A>) {
  BODIES.set(name, body);
  return (args: A | ((host: HostSpec) => A), done: HostTask['done'] = () => undefined): HostTask => {
    const argsOf = (host: HostSpec) => (args instanceof Function ? args(host) : args);
    return {
      name,
      argsOf,
      done,
      async run(op, host) {
        await body(op, host, argsOf(host));
        done(host);
      },
    };
  };
}

export function bodyOf(name: string): Body<never> {
  const body = BODIES.get(name);
  if (!body) throw new Error(`There is no host task ${name}.`);
  return body;
}
