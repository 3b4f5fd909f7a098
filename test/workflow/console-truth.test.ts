// The console never claims what it does not know, and does exactly what was pressed.
import { once } from 'node:events';
import { readFile, writeFile } from 'node:fs/promises';
import { connect, createServer as createRelay } from 'node:net';
import { createServer } from 'node:http';
import { expect, test, vi } from 'vitest';
import { remember } from '../../client/known.ts';
import { trailFolder } from '../../cluster/paths.ts';
import { picture } from '../harness/browser.ts';
import { freePort } from '../integration/sandbox.ts';
import { button, press, says, visit } from './browser.ts';
import { CLUSTER } from './operator.ts';
import { addressOf, expectState, NEW, office, parkedIn, running } from './rig.ts';
import { saying, slipway } from './terminal.ts';

const file = { hosts: ['cp1', 'w1'] };
const grown = { hosts: [...file.hosts, 'w2'] };

async function parkedJoin() {
  const { world, operator } = await running(file);
  world.machine('w2').broken.set('kubelet', 'Error: no good');
  expectState(await operator.apply(grown), 'parked');
  await operator.leave();
  return { world, operator };
}

test('without Temporal or the cluster file the operation is unknown, and with them it is back', async () => {
  const { world, operator } = await parkedJoin();
  const [port, sockets] = [await freePort(), new Set()];
  const relay = createRelay((near) => {
    const far = connect(Number(operator.env.TEMPORAL_ADDRESS.split(':').at(-1)), '127.0.0.1');
    for (const socket of [near, far]) sockets.add(socket.on('error', () => undefined));
    near.pipe(far).pipe(near);
  });
  await visit({ world, env: { ...operator.env, TEMPORAL_ADDRESS: `127.0.0.1:${port}` } }, async (page) => {
    const status = page.getByRole('status');
    await page.getByText('does not answer').first().waitFor();
    expect(await status.innerText()).not.toContain('0 open');
    relay.listen(port, '127.0.0.1');
    await status.getByText('Parked: fake').waitFor();
    await page.getByText('does not answer').first().waitFor({ state: 'detached' });

    const path = await operator.write(grown);
    const text = await readFile(path);
    await writeFile(path, 'hosts: [');
    await page.getByText('not valid YAML').waitFor();
    expect([await status.innerText(), await page.locator('.badge').innerText()]).toEqual([
      '1 cluster. Operations unknown: fake.',
      'unknown',
    ]);
    await writeFile(path, text);
    await status.getByText('Parked: fake').waitFor();

    relay.close();
    sockets.forEach((socket) => socket.destroy());
    await page
      .getByText(/Temporal .*not answer/)
      .first()
      .waitFor();
    expect(await status.innerText()).not.toContain('0 open');
  });
});

test('a reading shows its age, an old one is not shown, and trouble comes first with its cause, on a phone too', async () => {
  const { world, operator } = await running(file);
  await remember(operator.env, CLUSTER, await operator.write(file));
  await visit(operator, async (page, url) => {
    await page.locator('.badge', { hasText: 'healthy' }).waitFor();
    await page.getByText(/^\ds ago$/).waitFor();
    await page.goto('about:blank');
    world.machine('w1').stop('kubelet.service');
    const now = performance.now.bind(performance);
    const clock = vi.spyOn(performance, 'now').mockImplementation(() => now() + 3_600_000);
    try {
      const answered = page.waitForResponse('**/api/clusters?');
      await page.goBack();
      const [view] = await (await answered).json();
      expect(view.overview?.health).not.toBe('healthy');
      await page.getByText('w1: The kubelet is down').waitFor();

      const [unwell] = await (await page.request.get(`${url}api/clusters`)).json();
      const json = [{ ...unwell, name: 'a', overview: { ...unwell.overview, health: 'healthy' } }, unwell];
      await page.route('**/api/clusters?', (route) => route.fulfill({ json }));
      await page.getByRole('link', { name: 'a', exact: true }).waitFor();
      expect(await page.getByRole('heading', { level: 2 }).allInnerTexts()).toEqual(['fake', 'a']);

      await page.setViewportSize({ width: 375, height: 700 });
      await page.getByRole('link', { name: 'fake' }).click();
      const state = await page.getByRole('cell', { name: 'The kubelet is down' }).boundingBox();
      expect(state.x + state.width).toBeLessThanOrEqual(375);
      await picture(page, 'phone');
    } finally {
      clock.mockRestore();
    }
  });
});

test('a link from another site opens a search, which has its filters, kinds and zone, and damage is shown', async () => {
  const { world, operator } = await running(file);
  operator.env.GITLAB_CI = 'true';
  operator.env.GITLAB_USER_LOGIN = 'bo';
  const upgraded = { ...file, version: NEW };
  expectState(await operator.apply(upgraded), 'done');
  await visit(operator, async (page, url) => {
    const ticket = createServer((_, response) =>
      response.setHeader('content-type', 'text/html').end(`<a href="${url}#/history?actor=bo&host=w1">see</a>`),
    );
    await once(ticket.listen(0, '127.0.0.1'), 'listening');
    const tab = await page.context().newPage();
    await tab.goto(`http://localhost:${ticket.address().port}/`).finally(() => ticket.close());
    await tab.getByRole('link').click();
    await tab.getByText('1 record', { exact: true }).waitFor();
    expect(await tab.getByRole('row').last().innerText()).toMatch(/(UTC|GMT|[A-Z]{1,2}[SD]T)[^]*Upgrade[^]*bo/);
    await tab.getByLabel('Host').fill('w9');
    await tab.getByText('No record matches').waitFor();
    expect(tab.url()).toContain('actor=bo&host=w9');
  });

  const [{ disk }, path] = [world.machine('cp1'), `${trailFolder(CLUSTER)}/trail.jsonl`];
  disk.write(path, disk.text(path).replace('"name":"bo"', '"name":"cy"'));
  await visit(operator, async (page, url) => {
    await page.goto(`${url}#/history`);
    await page.getByRole('alert').getByText('audit trail was altered').waitFor();
  });
  expect(await slipway(operator, upgraded, 'history')).toMatchObject(saying(0, 'stderr', 'audit trail was altered'));
});

test('retrying the cluster leaves a parked host alone, counts once and takes a reason', async () => {
  const { world, operator } = await running(file);
  const wanted = { hosts: [...grown.hosts, 'w3'], timeouts: { controlPlaneComponentHealthCheck: '1s' } };
  world.machine('w2').broken.set('kubelet', 'Error: no good');
  world.crashingPods.add('kube-proxy');
  expect(parkedIn(await operator.apply(wanted))).toEqual(['w2 kubelet-start', 'undefined verify']);
  await operator.leave();
  await visit(operator, async (page) => {
    await page.getByRole('link', { name: 'fake' }).click();
    await button(page, 'Retry the cluster').dblclick();
    await page.getByLabel('Reason').fill('DNS is back');
    await page.getByRole('dialog').getByRole('button', { name: 'Retry the cluster' }).dblclick();
    await page.getByRole('heading', { name: /the cluster parked in verify after 2 attempts/ }).waitFor();
    await says(page, 'w2 parked in kubelet-start after 1 attempt');
  });
  const [record] = await (await operator.open(wanted)).history();
  expect(record.commands).toMatchObject([{ command: 'retry', hosts: [], reason: 'DNS is back' }]);
});

test("another home's parked join is shown and retried", async () => {
  const { world } = await parkedJoin();
  const other = office.operator(world, { ownServer: true });
  await remember(other.env, CLUSTER, await other.write(grown));
  await visit(other, async (page) => {
    await page.getByRole('link', { name: 'fake' }).click();
    await says(page, 'w2 parked in kubelet-start');
    world.machine('w2').broken.clear();
    await press(page, 'Retry w2', 'Mended');
    await says(page, 'Apply is done');
  });
  const [record] = await (await other.open(grown)).history();
  expect(record.commands).toMatchObject([{ hosts: [addressOf('w2')], reason: 'Mended', actor: { name: 'ana' } }]);
});
