import { descriptionLines } from '../../inspect/describe/description.ts';
import { KIND_NAMES, subjectOf } from '../../inspect/describe/kinds.ts';
import { type Commands, valueOption } from '../command.ts';
import { EXIT } from '../exit.ts';

export function describeCommands(commands: Commands): void {
  commands.add<{ namespace?: string }>({
    usage: 'describe <kind> [name]',
    summary: 'Show a node, pod, volume or the like, with its events',
    example: `slipway describe pod db-0 -n shop\n\nKinds:\n  ${KIND_NAMES.replaceAll(', ', '\n  ')}`,
    options: [valueOption('-n, --namespace <namespace>', "the object's namespace (default: default)")],
    async run(call, flags, args) {
      const subject = subjectOf(args, flags.namespace);
      const { describe } = await import('../../inspect/describe/describe.ts');
      const description = await describe(await call.open(), subject);
      call.output.result('Description', { object: description }, descriptionLines(description, Date.now()));
      return EXIT.done;
    },
  });
}
