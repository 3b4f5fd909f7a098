// A command to be killed. Temporal would take its activity for lost only after an hour.
import { connect, request, slowWork, underWay } from './rig.ts';

const operations = await connect(process.env, 'prod', slowWork().work);
await operations.start(request('first', { input: { note: 'first', heartbeatTimeout: '1h' } }));
await underWay(operations);
console.log('under way');
