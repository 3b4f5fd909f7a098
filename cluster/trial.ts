// A trial of the next minor: its control-plane binaries run with --emulated-version, so nothing new is stored.
import { isOff, itemsOf } from './flag-values.ts';
import type { Problem } from './problem.ts';
import { type ClusterRecord, sameSettings, type Trial } from './records.ts';
import type { Argument, Cluster, Component, Settings } from './spec.ts';
import { minorOf } from './versions.ts';
import { moment } from './words.ts';

export const EMULATORS: Component[] = ['kube-apiserver', 'kube-controller-manager', 'kube-scheduler'];

/** Releases of one minor store the same formats, so only a new minor is tried. */
export function isTried(trial: Cluster['rollout']['trial'], from: string, to: string | undefined): boolean {
  return trial !== undefined && to !== undefined && minorOf(to) > minorOf(from);
}

export function trialSentence(from: string, { to, since, until, rollingBack }: Trial): string {
  if (rollingBack) return `The rollback from the trial of ${to} to ${from} has not finished.`;
  if (since === undefined) return `A trial of ${to} has begun, and some control-plane hosts still run ${from}.`;
  const end = until === undefined ? 'it is approved' : moment(until);
  return `A trial of ${to} is on until ${end}: the control plane emulates 1.${minorOf(from)}.`;
}

const WITHOUT = 'Or take rollout.trial out, and upgrade without a way back.';

export function whyNotTry(record: ClusterRecord, { settings, rollout }: Cluster): Problem[] {
  const { trial, applied, started, stage } = record;
  if (trial && minorOf(settings.version) < minorOf(trial.to)) {
    const reason = `The file asks for Kubernetes ${settings.version}. ${trialSentence(started, trial)}`;
    return [{ name: 'Trial', reason, remedy: 'Run `slipway rollback` first.' }];
  }
  if (stage !== 'running' || !isTried(rollout.trial, started, settings.version)) return [];
  const alone: Settings = { ...settings, version: applied.version };
  if (sameSettings(applied, alone)) return [];
  const reason =
    'The file changes other settings beside kubernetesVersion, and a rollback takes only the version back.';
  const remedy = trial
    ? 'Keep them for after the trial.'
    : `Apply them first with v${started}, or keep them for after the upgrade.`;
  return [{ name: 'Trial', reason, remedy: `${remedy} ${WITHOUT}` }];
}

/** Kubernetes promises nothing of an alpha feature under emulation. `alphaGates` are those of the running release. */
export function whyNotEmulate(component: Component, flags: Argument[], alphaGates: string[]): Problem[] {
  const switchedOn = (flag: string) =>
    flags
      .filter(({ name }) => name.replaceAll('_', '-') === flag)
      .flatMap(({ value }) => itemsOf(value))
      .map((item) => item.split('=').map((part) => part.trim()))
      .flatMap(([name = '', value]) => (isOff(value) ? [] : name.replace(/^kube:/, '')));
  return [
    ...switchedOn('feature-gates')
      .filter((gate) => gate === 'AllAlpha' || alphaGates.includes(gate))
      .map((gate) => `the alpha feature gate ${gate}`),
    ...switchedOn('runtime-config')
      .filter((api) => /^api\/(all|alpha)$|\/v\d+alpha/.test(api))
      .map((api) => `the alpha APIs of ${api}`),
    ...flags.flatMap(({ name }) => (/^emulated[-_]version$/.test(name) ? 'an --emulated-version of its own' : [])),
  ].map((what) => ({
    name: 'Trial',
    reason: `${component} runs with ${what}, which a trial cannot carry.`,
    remedy: `Turn it off first, at the running version. ${WITHOUT}`,
  }));
}
