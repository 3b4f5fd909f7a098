// An operation from an intent: plan it, see that the plan is agreed to, and run it. It never supersedes another.
import { condition } from '@temporalio/workflow';
import type { RequestInput, RequestResult } from '../cluster/request.ts';
import { assertAuthority, planRequest } from './runtime/unattended.ts';
import { alertIfNotStarted, awaitedWindow, Consent, runOperation, STALE } from './steps/request.ts';

const BUSY_PAUSE = '30s';

export async function request(input: RequestInput): Promise<RequestResult> {
  assertAuthority(input);
  const consent = new Consent(input);
  for (;;) {
    const planned = await planRequest({ ...input, terms: consent.terms });
    if (consent.cancelled) return { state: 'cancelled', problems: [] };
    if (planned.state === 'planned' && input.plan !== undefined && input.plan !== planned.input.audit.plan?.digest)
      return { state: 'stale', problems: [STALE] };
    if (planned.state === 'planned' && (await awaitedWindow(input, planned))) continue;
    if (planned.state === 'planned' && !consent.covers(planned)) {
      if (!('approval' in input.authority)) return { state: 'stale', problems: [STALE] };
      // Days may pass, so an approved plan is made once more.
      await consent.awaitApproval(planned);
      continue;
    }
    const result = planned.state === 'planned' ? await runOperation(input, planned) : planned;
    await alertIfNotStarted(input, result);
    if (result.state !== 'busy' || input.ifBusy === 'report') return result;
    await condition(() => consent.cancelled, BUSY_PAUSE);
  }
}
