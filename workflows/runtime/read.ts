// One activity that only reads, on a host worker. It is no operation: it takes no lock, and has no token to change with.
import type { Args, Name, Result } from '../../activities/runtime/contract.ts';
import { Failure, type FailureKind, messageOf, type Problem } from '../../cluster/problem.ts';
import type { Contact } from '../../cluster/site.ts';
import { call } from './call.ts';

export interface ReadRequest<K extends Name> {
  format: 1;
  contact: Contact;
  name: K;
  args: Args<K>;
}

export type ReadResult<K extends Name> = { value: Result<K> } | { kind: FailureKind; problems: Problem[] };

/** After a power cut, the server hands a call to each of the two polls that the worker had open before. */
const TRIES = 3;

export async function read<K extends Name>({ contact, name, args }: ReadRequest<K>): Promise<ReadResult<K>> {
  for (let tries = 1; ; tries++) {
    try {
      return { value: (await call(`0.${tries}`, name, { contact, operation: '', epoch: 0 }, args, false)).value };
    } catch (error) {
      const problem = { name: 'Workflow', host: contact.address, reason: messageOf(error), remedy: 'Try again.' };
      const { kind, problems } = error instanceof Failure ? error : new Failure('transient', problem);
      if (problems[0]?.name !== 'HostWorkerSilent' || tries === TRIES) return { kind, problems };
    }
  }
}
