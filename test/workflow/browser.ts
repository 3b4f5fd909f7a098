// The console in Chromium.
import type { Page } from 'playwright-core';
import { afterAll, expect } from 'vitest';
import { startConsole } from '../../console/server.ts';
import { Line } from '../fakes/line.ts';
import { launchBrowser } from '../harness/browser.ts';

const password = 'a password for the tests';

const browser = await launchBrowser();
afterAll(() => browser.close());

/** Opens the console of this operator's home. Whatever leaves its origin, or breaks its policy, fails the test. */
export async function visit({ env, world }, body: (page: Page, url: string, line: Line) => Promise<void>) {
  const line = new Line(world);
  const client = { env, hosts: line.host, pollMs: 1, backoffMs: 1 };
  const { url, close } = await startConsole({ files: [], port: 0, password, client });
  const httpCredentials = { username: 'ana', password };
  const context = await browser.newContext({ httpCredentials, viewport: { width: 1440, height: 900 } });
  context.setDefaultTimeout(240_000);
  const page = await context.newPage();
  const faults: string[] = [];
  page.on('request', (request) => request.url().startsWith(url) || faults.push(request.url()));
  page.on('pageerror', (error) => faults.push(error.message));
  page.on('console', (message) => /Content Security|Trusted/.test(message.text()) && faults.push(message.text()));
  try {
    await page.goto(url);
    await body(page, url, line);
    expect(faults).toEqual([]);
  } catch (error) {
    console.error(await page.locator('body').innerText(), faults);
    throw error;
  } finally {
    await context.close();
    await close();
  }
}

export const button = (page: Page, name: string) => page.getByRole('button', { name, exact: true });
export const says = (page: Page, name: string) => page.getByRole('heading', { name }).waitFor();

/** Presses a button, and confirms it with Enter in the field for the reason. */
export async function press(page: Page, name: string, reason = '') {
  await button(page, name).click();
  await page.getByLabel('Reason').fill(reason);
  await page.keyboard.press('Enter');
}
