// Changing a containerd that runs. Its pods run on whatever becomes of it, and so prove nothing about the new one.
import { withCause } from '../../cluster/cause.ts';
import { FILE_INDEX } from '../../cluster/paths.ts';
import { type HostBaseline, PREPARED_RECORD } from '../../cluster/preparation.ts';
import { Failure, messageOf } from '../../cluster/problem.ts';
import type { Node } from '../../cluster/spec.ts';
import { CONTAINERD_CONFIG, CONTAINERD_UNIT } from '../../render/containerd.ts';
import { converge, type Difference, type Resource } from '../resources/converge.ts';
import { changeOrPutBack, indexOf, leftoverOf } from '../resources/previous-unit.ts';
import { type Attempt, soak } from '../runtime/attempt.ts';
import { programsTitled } from './programs.ts';
import { restartRuntime, RUNTIME_REMEDY, runtimeLog } from './runtime.ts';

const SOAK_POLLS = 10;

export const UNPROVED_SIGN = indexOf(CONTAINERD_UNIT);

interface Look {
  found(): Promise<HostBaseline>;
  forget(): void;
}

/** The runtime's programs, files and service as one resource, which is put back whole unless it then runs pods. */
export function provedRuntime(at: Attempt, node: Node, parts: Resource[], look: Look): Resource {
  const whyNoSandbox = () =>
    at.host
      .runtime(node.criSocket)
      .trySandbox()
      .then(() => undefined, messageOf);

  const leftovers = async () =>
    (await look.found()).present.includes(UNPROVED_SIGN) ? [leftoverOf(CONTAINERD_UNIT)] : [];

  async function prove(ranPods: boolean): Promise<void> {
    const before = await at.host.service(CONTAINERD_UNIT);
    await soak(at, SOAK_POLLS, 'containerd');
    const { active, restarts } = await at.host.service(CONTAINERD_UNIT);
    const stays = active && restarts === before.restarts;
    const refusal = stays && ranPods ? (await whyNoSandbox()) && (await whyNoSandbox()) : undefined;
    if (stays && !refusal) return;
    const reason = refusal ? `containerd cannot start a pod. ${refusal}` : 'containerd does not stay up.';
    throw new Failure(
      'refused',
      withCause({ name: 'CRI', reason, remedy: RUNTIME_REMEDY }, await runtimeLog(at), stays ? 'stopped' : 'exited'),
    );
  }

  return {
    async check(pending) {
      const differences: Difference[] = await leftovers();
      for (const part of parts)
        differences.push(...(await part.check(new Set([...pending, ...differences.map(({ what }) => what)]))));
      return differences;
    },
    async apply(differences) {
      const [unproved] = await leftovers();
      const names = differences.map(({ what }) => what).filter((what) => what !== unproved?.what);
      const programs = programsTitled(names);
      const touched = unproved !== undefined || programs.length > 0 || names.includes(CONTAINERD_UNIT);
      const running = unproved !== undefined || (await at.host.service(CONTAINERD_UNIT)).active;
      if (!touched || !running) return converge(at, ...parts);
      const ranPods = unproved !== undefined || (await whyNoSandbox()) === undefined;
      await changeOrPutBack(at, {
        unit: CONTAINERD_UNIT,
        title: `containerd on ${node.name}`,
        // A new program may turn out to read another format than the file's word for it has led the check to expect.
        files: [
          ...new Set([PREPARED_RECORD, FILE_INDEX, CONTAINERD_CONFIG, ...names.filter((name) => name.startsWith('/'))]),
        ],
        programs,
        faults: ['CRI', 'Artifact'],
        change: () => converge(at, ...parts).then(() => prove(ranPods)),
        revert: (restore) => restore().then(() => restartRuntime(at, node)),
      }).finally(() => look.forget());
    },
  };
}
