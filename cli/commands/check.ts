import { MOST_NODES, type TestResult, TESTS } from '../../cluster/acceptance.ts';
import { type Commands, listOption } from '../command.ts';
import { EXIT } from '../exit.ts';
import { problemLines } from '../views/problem.ts';
import { type Line, toned } from '../views/text.ts';

function testLine({ name, tried, problems }: TestResult): Line {
  const line = (word: string, note: string) => `${word.padEnd(10)}${TESTS[name]}${note}`;
  if (problems.length > 0) return toned('bad', line('failed', ` (${problems.length} of ${tried})`));
  if (tried > 0) return line('passed', ` (${tried})`);
  return line('not tried', name === 'aggregation' ? ': the cluster has none' : '');
}

export function checkCommands(commands: Commands): void {
  commands.add<{ node?: string[] }>({
    usage: 'check',
    summary: 'Try pods, their traffic, a Service, DNS, logs and exec',
    example: 'slipway check --node w1,w2',
    options: [listOption('--node <nodes>', `names or addresses (default: all, or a sample of ${MOST_NODES})`)],
    cleansUp: true,
    async run(call, flags) {
      const { checkCluster } = await import('../../inspect/acceptance.ts');
      const result = await checkCluster(await call.open(), flags.node ?? [], (work) => call.unlessInterrupted(work));
      const problems = result.tests.flatMap((test) => test.problems);
      call.output.result('Check', { ...result }, [`Nodes: ${result.nodes.join(', ')}`, ...result.tests.map(testLine)]);
      call.output.note([...problemLines('error', problems), ...problemLines('warning', result.warnings)]);
      return result.ok ? EXIT.done : EXIT.failed;
    },
  });
}
