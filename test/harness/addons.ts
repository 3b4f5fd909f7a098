// Addons on a running cluster: a chart and a folder of manifests with a CRD are installed, changed and removed.
import assert from 'node:assert/strict';
import { base, CHART, DEFAULT, DEPLOYMENT, FROM, greeter, helmBin, MANIFESTS } from '../fixtures/addons.ts';
import { widget, writeFiles } from '../fixtures/addons.ts';
import type { ClusterFileOptions } from '../lab/index.ts';
import { tracesOf } from './secrets.ts';
import type { Trial } from './trial.ts';

/** What the trial's cluster file has beside the addons. */
type Extra = Partial<ClusterFileOptions>;

const inDemo = (trial: Trial, ...what: string[]) => trial.get('--namespace=demo', ...what);

async function apply(trial: Trial, extra: Extra, addons: object[] | undefined): Promise<string> {
  trial.operator.env = { ...trial.operator.env, SLIPWAY_HELM_BIN: await helmBin() };
  await trial.writeFile({ ...extra, cluster: { networkPolicies: 'ignore', ...extra.cluster, addons } });
  return trial.operator.run('apply', '--yes');
}

/** No wait here: `apply` has done the waiting. The log comes through the kubelet. */
async function assertGreets(trial: Trial, greeting: string): Promise<void> {
  assert.equal((await inDemo(trial, 'deployment/greeter')).status.availableReplicas, 1);
  assert.equal((await trial.kubectl('--namespace=demo', 'logs', 'deployment/greeter')).trim(), greeting);
  await trial.operator.run('plan', '--exit-code');
}

/** Creates the cluster too, if there is none. */
export async function installAddons(trial: Trial, extra: Extra = {}): Promise<void> {
  await writeFiles(trial.lab.dir, { ...MANIFESTS, ...CHART, 'chart/templates/deployment.yaml': DEPLOYMENT });
  await apply(trial, extra, [base, greeter({ greeting: 'hello', extra: true })]);
  await trial.logIn();
  await assertGreets(trial, 'hello');
  assert.deepEqual((await inDemo(trial, 'networkpolicy/front-only')).spec.ingress[0].from, FROM);
  assert.deepEqual((await inDemo(trial, 'limitrange/limits')).spec.limits[0].default, DEFAULT);
  assert.deepEqual((await inDemo(trial, 'widget/first')).spec, { size: 1, mode: 420, lit: true, colour: 'grey' });
}

export async function changeAddons(trial: Trial, extra: Extra = {}): Promise<void> {
  await writeFiles(trial.lab.dir, { 'base/a-widget.yaml': widget(2), 'base/c-list.json': undefined });
  const output = await apply(trial, extra, [base, greeter({ greeting: 'bye' })]);
  for (const shown of [
    /\+ {2}size: \(hidden, changed\)/,
    /LimitRange demo\/limits: DELETED/,
    /ConfigMap demo\/extra: DELETED/,
  ]) {
    assert.match(output, shown);
  }
  await assertGreets(trial, 'bye');
  assert.equal((await inDemo(trial, 'widget/first')).spec.size, 2);
  await assertAbsent(trial, 'limitrange/limits', 'configmap/extra');
}

export async function removeAddons(trial: Trial, extra: Extra = {}): Promise<void> {
  assert.match(await apply(trial, extra, undefined), /Namespace demo: DELETED/);
  await assertAbsent(trial, 'namespace/demo', 'crd/widgets.example.com');
  await trial.operator.run('plan', '--exit-code');
  const leaks = (await tracesOf(trial.operator)).filter(({ content }) => content.includes('s3cret'));
  assert.deepEqual(
    leaks.map(({ name }) => name),
    [],
  );
}

async function assertAbsent(trial: Trial, ...objects: string[]): Promise<void> {
  const found = await trial.kubectl('--namespace=demo', 'get', '--ignore-not-found', '--output=name', ...objects);
  assert.equal(found.trim(), '');
}
