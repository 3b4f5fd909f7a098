// Operations that rest in one home are read and finished from others that share nothing with it, and in the console.
import { expect } from 'vitest';
import { launchBrowser, picture } from '../harness/browser.ts';
import { chain } from '../harness/chain.ts';
import { assertConverged } from '../harness/health.ts';

const test = chain('hand-over', { version: '1.34.3', controlPlane: 1, workers: 1 });

const REJECT = 'OUTPUT -d 10.77.0.1 -p tcp --dport 6443 -j REJECT --reject-with tcp-reset';

/** The new host's firewall turns the endpoint away. */
async function parkJoin(trial) {
  const host = await trial.lab.addHost();
  trial.workers.push(host);
  await host.sh(`iptables -I ${REJECT}`);
  await trial.writeFile();
  const apply = trial.operator.start('apply', '--yes');
  expect(await apply.exits(3)).toContain(`${host.name} cannot reach 10.77.0.1:6443: refused.`);
  const [began, parked] = ['started', 'parked'].map((what) =>
    apply.events.find((each) => each.phase === 'register' && each.what === what),
  );
  trial.log.say(`It parked ${parked.after - (began?.after ?? 0)} ms into its wait.`);
  return host;
}

test('a join that is parked in one home is read and retried from a new one', async (trial) => {
  await trial.create();
  const host = await parkJoin(trial);
  const other = trial.anotherOperator('home-b');
  const status = await other.start('status', '--exit-code').exits(1);
  expect(status).toMatch(/n3 .* parked in register[^]*cannot reach[^]*another home[^]*slipway retry/);
  trial.log.say(status);
  await host.sh(`iptables -D ${REJECT}`);
  await other.run('retry');
  await assertConverged(trial);
});

test('a canary that waits in one home is read and approved from a new one', async (trial) => {
  const hosts = trial.hosts.map(({ address }, index) => ({
    address,
    ...(index === 0 ? { role: 'control-plane' } : { role: 'worker', kubeletArgs: { 'max-pods': '50' } }),
  }));
  await trial.writeFile({ cluster: { hosts, rollout: { canary: 1 } } });
  await trial.operator.start('apply', '--yes').exits(6);
  const other = trial.anotherOperator('home-c');
  expect(await other.run('status')).toMatch(
    /is waiting[^]*The canary of the workers has had its turn \(n2\)[^]*slipway approve/,
  );
  await other.run('approve', '--reason', 'n2 looks well');
  await assertConverged(trial);
  expect(await trial.operator.run('status')).toContain('is done');
  expect(await trial.operator.run('history')).toContain('n2 looks well');
});

test('a parked join is read and retried in the console', async (trial) => {
  await trial.writeFile();
  await trial.operator.run('apply', '--yes');
  const host = await parkJoin(trial);
  const password = 'a password for the tests';
  trial.operator.env = { SLIPWAY_CONSOLE_PASSWORD: password };
  const served = trial.operator.start('console', '--port', '8765');
  await expect.poll(() => served.output, { timeout: 60_000 }).toContain('8765');
  const browser = await launchBrowser(trial.lab);
  try {
    const page = await browser.newPage({
      httpCredentials: { username: 'ana', password },
      viewport: { width: 1440, height: 900 },
    });
    page.setDefaultTimeout(120_000);
    await page.goto('http://127.0.0.1:8765/#/clusters/lab');
    await page.getByText(`${host.name} cannot reach 10.77.0.1:6443: refused.`).waitFor();
    await page.getByRole('region', { name: 'Hosts' }).waitFor();
    await picture(page, 'lab-parked');
    await host.sh(`iptables -D ${REJECT}`);
    await page.getByRole('button', { name: `Retry ${host.name}` }).click();
    await page.getByLabel('Reason').press('Enter');
    await page.getByRole('heading', { name: 'Apply is done' }).waitFor();
    await page.locator('.badge', { hasText: 'healthy' }).waitFor();
    await picture(page, 'lab-done');
  } finally {
    await browser.close();
    await served.kill('SIGTERM');
  }
  await assertConverged(trial);
});
