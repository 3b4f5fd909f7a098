// Who asks, why, and from which file: what the audit trail keeps of a request.
import { execFile } from 'node:child_process';
import { randomBytes, X509Certificate } from 'node:crypto';
import { realpath } from 'node:fs/promises';
import { hostname, userInfo } from 'node:os';
import { basename, dirname, resolve } from 'node:path';
import { promisify } from 'node:util';
import { type Actor, LONGEST_REASON, type Source } from '../cluster/audit.ts';
import type { Env } from '../cluster/env.ts';
import { withoutCredentials } from '../cluster/log-text.ts';
import type { Change, Plan } from '../cluster/plan.ts';
import { Failure } from '../cluster/problem.ts';
import { HIDDEN } from '../cluster/redact.ts';

/** The plan travels in the workflow's input, which Temporal limits. */
const DIFFS_KEPT = 512 * 1024;

/** By the variable that marks the service: those that may name the person, and those that together name the job. */
const CI_SERVICES = {
  GITHUB_ACTIONS: { person: ['GITHUB_TRIGGERING_ACTOR', 'GITHUB_ACTOR'], job: ['GITHUB_REPOSITORY', 'GITHUB_RUN_ID'] },
  GITLAB_CI: { person: ['GITLAB_USER_LOGIN'], job: ['CI_JOB_URL'] },
  BUILDKITE: { person: ['BUILDKITE_BUILD_CREATOR'], job: ['BUILDKITE_BUILD_URL'] },
  CIRCLECI: { person: ['CIRCLE_USERNAME'], job: ['CIRCLE_BUILD_URL'] },
  TF_BUILD: { person: ['BUILD_REQUESTEDFOR'], job: ['BUILD_BUILDURI'] },
  JENKINS_URL: { person: ['BUILD_USER_ID'], job: ['BUILD_URL'] },
  CI: { person: [], job: [] },
};

export function newRecordId(now: number, randomSize = 2): string {
  const time = new Date(now).toISOString().slice(0, 19).replace(/[-:]/g, '').replace('T', '-');
  return `${time}-${randomBytes(randomSize).toString('hex')}`;
}

/** `user@machine`. */
export function login(): string {
  try {
    return `${userInfo().username}@${hostname()}`;
  } catch {
    // A container may run under a uid that has no name.
    return `${process.getuid?.() ?? 'unknown'}@${hostname()}`;
  }
}

function claimedActor(env: Env): Actor {
  const values = (names: string[]) => names.flatMap((name) => env[name]?.trim() || []);
  const service = Object.entries(CI_SERVICES).find(([mark]) => !/^(false|0|)$/i.test(env[mark]?.trim() ?? ''));
  if (!service) {
    const [sudoer] = values(['SUDO_USER']);
    return { name: login(), source: 'local-user', claimed: true, detail: sudoer && `sudo by ${sudoer}` };
  }
  const [mark, { person, job }] = service;
  const detail = withoutCredentials([mark, ...values(job), `as ${login()}`].join(' '));
  return { name: values(person)[0] ?? login(), source: 'ci', claimed: true, detail };
}

/** `certificate` is the one that this process shows to Temporal, for a request that goes through it. */
export function actorOf(env: Env, certificate?: Uint8Array): Actor {
  const claimed = claimedActor(env);
  if (!certificate) return claimed;
  const { subject, fingerprint256 } = new X509Certificate(certificate);
  const detail = [`SHA-256 ${fingerprint256}`, `used by ${claimed.name}`, claimed.detail].filter(Boolean).join(', ');
  // A certificate that is known only by its alternative names has no subject.
  return {
    name: subject ? subject.replaceAll('\n', ', ') : fingerprint256,
    source: 'temporal-certificate',
    claimed: false,
    detail,
  };
}

export function reasonOf(text: string | undefined): string | undefined {
  const reason = text?.trim().replace(/\r\n?/g, '\n') ?? '';
  if (reason.length <= LONGEST_REASON) return withoutCredentials(reason) || undefined;
  throw new Failure('refused', {
    name: 'Reason',
    reason: `The reason has ${reason.length} characters, and the limit is ${LONGEST_REASON}.`,
    remedy: 'Shorten it, and name a ticket for the rest.',
  });
}

export async function sourceOf(file: string, layers: string[] = []): Promise<Source> {
  const [own, below] = await Promise.all([checkoutOf(file), Promise.all(layers.map(checkoutOf))]);
  return below.length > 0 ? { ...own, layers: below } : own;
}

/** Without git, or outside a repository, only the path. */
async function checkoutOf(file: string): Promise<Source> {
  const path = await realpath(file).catch(() => resolve(file));
  const git = async (...args: string[]) => {
    const flags = ['--no-optional-locks', '--literal-pathspecs', '-C', dirname(path)];
    return (await promisify(execFile)('git', [...flags, ...args], { timeout: 10_000 })).stdout.trim();
  };
  try {
    const [commit, tracked, changes] = await Promise.all([
      git('rev-parse', '--verify', 'HEAD'),
      git('ls-files', '--', basename(path)),
      git('status', '--porcelain', '--untracked-files=no'),
    ]);
    return { path, commit, dirty: tracked === '' || changes !== '' };
  } catch {
    return { path };
  }
}

/** Past the limit, a change stays listed without its diff. Those of the cluster and its control plane come first. */
export function planToKeep(plan: Plan): Plan {
  const hosts = [...plan.hosts].sort((a, b) => Number(a.role === 'worker') - Number(b.role === 'worker'));
  let size = 0;
  const all = [plan, ...hosts].flatMap(({ changes }) => changes);
  const over = new Set(all.filter(({ diff }) => diff !== undefined && (size += diff.length) > DIFFS_KEPT));
  const cut = (changes: Change[]) =>
    changes.map((change) => (over.has(change) ? { ...change, diff: '(left out: the plan is too large)' } : change));
  return {
    ...plan,
    // A hook may hold anything, and the trail is kept for good.
    rollout: plan.rollout?.map((stage) => ({
      ...stage,
      hooks: Object.fromEntries(Object.entries(stage.hooks).map(([when, hook]) => [when, { ...hook, run: HIDDEN }])),
    })),
    changes: cut(plan.changes),
    hosts: plan.hosts.map((host) => ({ ...host, changes: cut(host.changes) })),
  };
}
