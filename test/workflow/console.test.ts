// The console in Chromium, over the real client and a real Temporal server.
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { Page } from 'playwright-core';
import { expect, test } from 'vitest';
import { picture } from '../harness/browser.ts';
import { button, press, says, visit } from './browser.ts';
import { addressOf, at, expectState, NEW, nodesIn, OLD, running, setting } from './rig.ts';

const MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script>';
const FORMULA = '=HYPERLINK("http://127.0.0.1:1/","open")';
const file = { hosts: ['cp1', 'w1', 'w2', 'w3'], timeouts: { kubeletHealthCheck: '1s' } };
const grown = { ...file, hosts: [...file.hosts, 'w4'] };

/** By keyboard alone, and with the focus in plain sight. */
async function tabToAndEnter(page: Page, target) {
  await target.waitFor();
  for (let presses = 0; !(await target.evaluate((element) => element.matches(':focus'))); presses++) {
    expect(presses).toBeLessThan(15);
    await page.keyboard.press('Tab');
  }
  expect(await target.evaluate((element) => getComputedStyle(element).outlineStyle)).toBe('solid');
  await page.keyboard.press('Enter');
}

async function failedJoin() {
  const { world, operator } = await running(file);
  world.machine('w4').broken.set('kubelet', `${FORMULA} ${MARKUP}`);
  const client = await operator.open(grown);
  const options = { limit: [], phases: [], skipPhases: [], ignorePreflightErrors: [] };
  await (await client.proposeApply(options)).start({ reason: `${FORMULA} ${MARKUP}` });
  expectState(await operator.follow(), 'parked');
  await operator.leave();
  return { world, operator };
}

test('a failed join is found, read and retried by keyboard, and its log and reason stay text', async () => {
  const { world, operator } = await failedJoin();
  await visit(operator, async (page, _, line) => {
    await page.getByRole('status').getByText('Parked: fake').waitFor();
    await page.getByText('days left').waitFor();
    await picture(page, 'clusters');
    await tabToAndEnter(page, page.getByRole('link', { name: 'fake' }));

    await says(page, 'w4 parked in kubelet-start');
    expect(await page.getByRole('group', { name: 'Evidence' }).innerText()).toContain(`${FORMULA} ${MARKUP}`);
    const first = page.getByRole('table', { name: 'Hosts by phases' }).getByRole('row').nth(1);
    await first.getByRole('img', { name: 'preflight: done' }).waitFor();
    expect(await first.innerText()).toContain('w4');
    expect(await page.locator('main img, main script').count()).toBe(0);
    expect(line.changes).toEqual([]);
    await picture(page, 'parked');

    world.machine('w4').broken.clear();
    await tabToAndEnter(page, button(page, 'Retry w4'));
    await page.getByLabel('Reason').press('Enter');
    await says(page, 'Apply is done');
    expect(nodesIn(world)).toEqual(at(OLD, grown.hosts));
    await tabToAndEnter(page, button(page, 'Timeline'));
    await page
      .getByRole('table', { name: 'Timeline' })
      .getByRole('img', { name: /kubelet-start: done.*2 attempts/ })
      .waitFor();
    await picture(page, 'timeline');

    await page.getByRole('link', { name: 'History', exact: true }).click();
    await page.getByText('2 records').waitFor();
    await picture(page, 'history');
    await page.getByRole('searchbox').fill('hyperlink W4');
    await page.getByText('1 record', { exact: true }).waitFor();
    await page.getByRole('cell', { name: `${FORMULA} ${MARKUP}`, exact: true }).waitFor();
    await tabToAndEnter(page, page.getByRole('rowheader').getByRole('link'));
    await page.getByText('retry w4 by ana (console, unverified)').waitFor();
    expect(await page.getByRole('region', { name: 'Summary' }).innerText()).toContain(`${FORMULA} ${MARKUP}`);
    expect(await page.locator('main img, main script').count()).toBe(0);
    await picture(page, 'record');
  });
});

test('another page cannot read or steer, and Skip acts only once it is confirmed', async () => {
  const { world, operator } = await failedJoin();
  const client = await operator.open(grown);
  const { id } = await client.current();
  const other = createServer((_, response) => response.end('another page')).listen(0, '127.0.0.1');
  await once(other, 'listening');
  await visit(operator, async (page, url) => {
    await page.getByRole('link', { name: 'fake' }).click();
    const stranger = await page.context().newPage();
    await stranger.goto(`http://127.0.0.1:${other.address().port}/`);
    const body = JSON.stringify({ operation: id, command: 'cancel' });
    const post = ([url, body]) =>
      fetch(`${url}api/steer?cluster=fake`, { method: 'POST', body, mode: 'no-cors', credentials: 'include' }).then(
        () => 'answered',
        () => 'blocked',
      );
    expect(await stranger.evaluate(post, [url, body])).toBe('blocked');
    await stranger.evaluate((url) => location.assign(`${url}api/clusters`), url);
    await stranger.getByText('takes no request from another page').waitFor();
    await stranger.close();

    await button(page, 'Skip w4').click();
    await page.keyboard.press('Escape');
    await page.locator('[aria-label="Skip w4"]:focus').waitFor();
    expectState(await client.current(), 'parked');
    await page.keyboard.press('Enter');
    await page.getByLabel('Reason').fill('Its disk is failing');
    await picture(page, 'skip');
    await page.keyboard.press('Enter');
    await says(page, 'ended with hosts skipped');
  }).finally(() => other.close());
  expect(nodesIn(world)).toEqual(at(OLD, file.hosts));
  expect((await client.history({ id }))[0].commands).toMatchObject([
    { command: 'skip', hosts: [addressOf('w4')], reason: 'Its disk is failing', actor: { name: 'ana' } },
  ]);
});

test('an upgrade is paused, resumed, approved and cancelled, and its diff is in the history', async () => {
  const { world, operator } = await running(file);
  const upgraded = { ...file, version: NEW, cluster: { rollout: { canary: 1 } } };
  expectState(await operator.apply(upgraded), 'waiting');
  await operator.leave();
  world.machine('w3').broken.set('kubelet', 'failed to run Kubelet: running with swap on is not supported');
  await visit(operator, async (page) => {
    await page.getByRole('link', { name: 'fake' }).click();
    await says(page, 'needs approval');
    await press(page, 'Pause');
    await says(page, 'is paused');
    await press(page, 'Resume');
    await press(page, 'Approve');
    await says(page, 'parked Apply needs attention on w3');
    expect(nodesIn(world)).toEqual(at(NEW, ['cp1', 'w1', 'w2']));
    await page.getByText('Not Ready').waitFor();
    await picture(page, 'upgrade');

    await button(page, 'Cancel').click();
    await button(page, 'Cancel the operation').click();
    await says(page, 'was cancelled');
    await page.getByRole('region', { name: 'Operation' }).getByRole('link').click();
    const added = page.getByRole('group', { name: /Diff of .*kube-apiserver/ }).locator('.added');
    await added.getByText(`kube-apiserver:v${NEW}`).waitFor();
    await picture(page, 'diff');
  });
});

test('among 1,000 hosts, the 20 that failed come first, in a few panels, and any host can be found', async () => {
  const startedAt = Date.now() - 600_000;
  const failed = (n: number) => n >= 307 && n < 327;
  const hosts = Array.from({ length: 1000 }, (_, n) => {
    const troubles = failed(n) ? [`w${n} is full.`] : [];
    return { address: `2001:db8::${n}`, name: `w${n}`, role: 'worker', ready: !failed(n), troubles };
  });
  const steps = hosts.flatMap(({ address: host, name, troubles }, n) =>
    ['stage', 'drain', 'kubelet-start', 'uncordon'].slice(0, n < 300 ? 4 : n < 330 ? 2 : 1).map((phase, index) => {
      const state = n < 300 || index === 0 ? 'done' : failed(n) ? 'parked' : 'running';
      const problems = state === 'parked' ? [{ name: 'Disk', reason: troubles[0], remedy: 'Make room.' }] : [];
      const times = {
        startedAt: startedAt + index * n * 500,
        endedAt: state === 'done' ? startedAt + index * n * 500 + 9000 : undefined,
      };
      return { host, name, phase, state, attempts: 1, problems, changed: [], ...times };
    }),
  );
  const operation = { id: 'x', kind: 'apply', actor: 'ana', state: 'running', startedAt, steps };
  const json = {
    name: 'large',
    known: true,
    problems: [],
    overview: { health: 'degraded', checkedAt: startedAt, hosts, problems: [] },
    operation: { ...operation, problems: [], warnings: [], left: [] },
  };
  await visit(setting().operator, async (page, url) => {
    await page.route('**/api/cluster?*', (route) => route.fulfill({ json }));
    await page.goto(`${url}#/clusters/large`);
    await says(page, 'needs attention on w307');
    const names = await page.getByRole('rowheader').getByRole('button').allInnerTexts();
    expect([names.length, names[0], names[19], names[20]]).toEqual([24, 'w307', 'w326', 'w300']);
    const retries = page.getByRole('button', { name: 'Retry' });
    expect(await retries.count()).toBe(6);
    expect(await retries.last().getAttribute('aria-label')).toMatch(/^Retry w312, .* and 9 more$/);
    await picture(page, 'large');

    const list = page.getByRole('region', { name: 'Hosts' });
    const listed = await list.getByRole('rowheader').allInnerTexts();
    expect([listed.length, listed[0]]).toEqual([24, 'w307']);
    await list.getByRole('button', { name: 'Show more of the other 976' }).click();
    await list.getByRole('rowheader', { name: 'w75', exact: true }).waitFor();

    await button(page, 'Timeline').click();
    await page.getByLabel('Find a host').fill(' W999');
    await page.getByRole('table', { name: 'Timeline' }).getByRole('button', { name: 'w999' }).click();
    await page.getByRole('dialog', { name: 'w999' }).getByText('stage').waitFor();
  });
});
