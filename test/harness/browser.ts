// Debian's Chromium, headless and kept off the network.
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { chromium, type Browser, type Page } from 'playwright-core';
import { Hub } from '../lab/hub.ts';
import type { Lab } from '../lab/index.ts';
import { command } from '../lab/process.ts';
import { labFolder } from '../lab/registry.ts';
import { aptInstall } from '../lab/tools.ts';
import { quoted } from './wrappers.ts';

/** With a lab, it runs in the hub, where that lab's console is. */
export async function launchBrowser(lab?: Lab): Promise<Browser> {
  await aptInstall('chromium');
  let executablePath = (await command('sh', ['-c', 'command -v chromium'])).trim();
  if (lab) {
    const inHub = new Hub(labFolder(lab.name)).enter(executablePath).map(quoted).join(' ');
    await writeFile((executablePath = join(lab.dir, 'chromium')), `#!/bin/sh\nexec nsenter ${inHub} "$@"\n`, {
      mode: 0o755,
    });
  }
  const quiet = ['quic', 'background-networking', 'component-update', 'sync'].map((what) => `--disable-${what}`);
  return chromium.launch({ executablePath, args: ['--disable-gpu', '--no-first-run', ...quiet] });
}

/** With SCREENSHOTS set to a folder, saves the page there in both themes. */
export async function picture(page: Page, name: string) {
  for (const colorScheme of process.env.SCREENSHOTS ? ['light', 'dark'] : []) {
    await page.emulateMedia({ colorScheme });
    await page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}-${colorScheme}.png`), fullPage: true });
  }
}
