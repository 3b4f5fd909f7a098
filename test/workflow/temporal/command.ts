// A command to be killed: it starts an operation that never ends, and prints a line once that is under way.
import { connect, request, slowWork, underWay } from './rig.ts';

const input = { note: 'first', heartbeatTimeout: '3s' };
for (const cluster of process.argv.slice(2)) {
  const operations = await connect(process.env, cluster, slowWork().work);
  await operations.start(request('first', { input }));
  await underWay(operations);
}
console.log('under way');
