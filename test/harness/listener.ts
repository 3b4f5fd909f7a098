// A webhook on loopback.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';

/** It answers 500 to the first `failures` requests. */
export async function startListener(failures = 0) {
  const alerts = [];
  const server = createServer(async (request, response) => {
    const body = await json(request);
    if (failures-- <= 0) alerts.push(body);
    response.writeHead(failures < 0 ? 204 : 500).end();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    alerts,
    url: `http://127.0.0.1:${server.address().port}/a-secret-path`,
    close: () => server.close().closeAllConnections(),
  };
}
