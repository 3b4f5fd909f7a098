// The console with sign-in through OIDC, in Chromium.
import { afterAll, expect, test } from 'vitest';
import { startConsole } from '../../console/server.ts';
import { oidcOptionsOf } from '../../console/oidc-options.ts';
import { launchBrowser, picture } from '../harness/browser.ts';
import { CLIENT, startSignInIssuer } from '../harness/sign-in-issuer.ts';
import { freePort } from '../integration/sandbox.ts';
import { expectRollout, fleetOf } from './fleet-rig.ts';

const browser = await launchBrowser();
afterAll(() => browser.close());

const button = (page, name) => page.getByRole('button', { name, exact: true });
const labelled = (tier) => ({ entries: { cp1: { labels: { tier } } } });

async function confirm(page, name, reason = '') {
  await button(page, name).click();
  await page.getByLabel('Reason').fill(reason);
  await page.keyboard.press('Enter');
}

/** From the page itself, with its cookie. */
const ask = (page, path, body?) =>
  page.evaluate(
    async ([path, body]) => {
      const post = body && {
        method: 'POST',
        headers: { 'content-type': 'application/json' },
        body: JSON.stringify(body),
      };
      const response = await fetch(`/api/${path}`, post);
      return { status: response.status, text: await response.text() };
    },
    [path, body],
  );

test('a viewer changes nothing, an operator starts a plan and approves a wave, and a stale plan is refused', async ({
  onTestFinished,
}) => {
  const waves = [
    { name: 'dev', clusters: ['east'] },
    { name: 'prod', clusters: ['west'], approve: true },
  ];
  const fleet = await fleetOf('shown', waves);
  await fleet.worker();
  await fleet.apply();
  expectRollout(await fleet.steer('approve'), 'done');
  const port = await freePort();
  const url = `http://127.0.0.1:${port}/`;
  const issuer = await startSignInIssuer(url);
  const flags = {
    url,
    oidcIssuer: issuer.url,
    oidcClientId: CLIENT.clientId,
    operators: ['platform'],
    viewers: ['Vic@example.com'],
  };
  const oidc = oidcOptionsOf(flags, { SLIPWAY_OIDC_CLIENT_SECRET: CLIENT.clientSecret });
  const { close } = await startConsole({ files: [fleet.path], port, oidc, client: fleet.options });
  onTestFinished(() => Promise.all([close(), issuer.close()]));
  async function signIn(who) {
    const page = await (await browser.newContext({ viewport: { width: 1440, height: 900 } })).newPage();
    page.setDefaultTimeout(120_000);
    await page.goto(url);
    await page.getByLabel('Who').fill(who);
    await Promise.all([page.waitForURL(`${url}**`), page.keyboard.press('Enter')]);
    return page;
  }

  expect((await fetch(`${url}api/clusters`)).status).toBe(401);
  expect((await fetch(`${url}callback?code=x&state=y`)).status).toBe(403);
  const stranger = await signIn('mallory');
  expect(await stranger.locator('body').innerText()).toContain('mallory is neither an operator nor a viewer');

  await fleet.write(labelled('one'));
  const [olga, vic] = [await signIn('olga'), await signIn('vic')];
  for (const page of [olga, vic]) await button(page, 'Plan').click();
  for (const page of [olga, vic]) await page.getByRole('heading', { name: 'Plan of west' }).waitFor();
  expect(await button(vic, 'Start').count()).toBe(0);
  await fleet.write(labelled('two'), ['west']);
  await confirm(olga, 'Start');
  await olga.getByText('has changed since this plan was made').waitFor();
  expect((await fleet.client.current()).state).toBe('done');

  await button(olga, 'Plan').click();
  await confirm(olga, 'Start', 'a new tier');
  for (const page of [olga, vic]) await page.getByRole('heading', { name: /wave prod is next/ }).waitFor();
  await picture(olga, 'fleet');
  expect(await vic.getByRole('button').allInnerTexts()).toEqual(['Sign out', 'Plan']);
  const before = await fleet.client.current();
  const digestOf = async (subject) => JSON.parse((await ask(vic, `plan?${subject}`)).text).digest;
  const attempts = [
    ['start?fleet=shown', { digest: await digestOf('fleet=shown') }],
    ['start?cluster=west', { digest: await digestOf('cluster=west') }],
    ['steer?cluster=east', { operation: before.waves[0].clusters[0].operation, command: 'cancel' }],
    [
      'steer-fleet?fleet=shown',
      { rollout: before.id, command: 'approve', clusters: [], waiting: before.waiting.reason },
    ],
  ];
  for (const [path, body] of attempts) expect((await ask(vic, path, body)).status, path).toBe(403);
  expect(await fleet.client.current()).toEqual(before);

  await confirm(olga, 'Approve');
  await olga.getByRole('heading', { name: 'done Rollout' }).waitFor();
  const [record] = await (await fleet.open('west')).history();
  expect(record).toMatchObject({
    actor: { name: 'olga@example.com', claimed: false },
    reason: 'a new tier',
    details: { 'Wave approved by': 'olga@example.com' },
  });

  await fleet.write(labelled('three'), ['east']);
  await olga.getByRole('link', { name: 'east' }).click();
  await olga.getByRole('link', { name: 'History of east' }).waitFor();
  await button(olga, 'Plan').click();
  await confirm(olga, 'Start');
  await expect
    .poll(() => fleet.worlds.east.store.list('Node')[0].metadata.labels.tier, { timeout: 120_000 })
    .toBe('three');

  await Promise.all([olga.waitForURL(`${url}signed-out`), button(olga, 'Sign out').click()]);
  const [{ name, value }] = (await olga.context().cookies(url)).filter((cookie) => cookie.name === 'slipway-session');
  expect((await fetch(`${url}api/me`, { headers: { cookie: `${name}=${value}` } })).status).toBe(401);
});
