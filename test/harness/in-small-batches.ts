// Carries out an intent on cluster.yaml with batches of two, which no command offers, and prints the last Progress.
import { openCluster } from '../../client/cluster.ts';

const client = await openCluster('cluster.yaml', { env: process.env, batchSize: 2 });
try {
  await (await client.propose(JSON.parse(process.argv[2]))).start();
  console.log(JSON.stringify(await client.follow(() => undefined)));
} finally {
  await client.close();
}
