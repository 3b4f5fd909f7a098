// Debian's Chromium, headless and kept off the network.
import { type Browser, chromium } from 'playwright-core';
import { command } from '../lab/process.ts';
import { aptInstall } from '../lab/tools.ts';

export async function launchBrowser(): Promise<Browser> {
  await aptInstall('chromium');
  const executablePath = (await command('sh', ['-c', 'command -v chromium'])).trim();
  const quiet = ['quic', 'background-networking', 'component-update', 'sync'].map((what) => `--disable-${what}`);
  return chromium.launch({ executablePath, args: ['--disable-gpu', '--no-first-run', ...quiet] });
}
