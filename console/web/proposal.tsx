// Making a plan, reading it and starting it.
import { useContext, useState } from 'preact/hooks';
import { count } from '../../cluster/lists.ts';
import type { Problem } from '../../cluster/problem.ts';
import type { Proposed } from '../api.ts';
import { Confirmation } from './dialog.tsx';
import { usePage } from './paging.tsx';
import { Alert } from './parts.tsx';
import { PlanView } from './plan.tsx';
import { planOf, problemsIn, Rights, start, type Subject } from './server.ts';

export function Proposal({ subject }: { subject: Subject }) {
  const { mayStart } = useContext(Rights);
  const [proposed, setProposed] = useState<Proposed>();
  const [problems, setProblems] = useState<Problem[]>([]);
  const [busy, setBusy] = useState('');
  const [asking, setAsking] = useState(false);
  const plans = proposed?.plans ?? [];
  const { shown, more } = usePage(plans);

  /** Whatever comes of it, the plan on the screen is out of date. */
  function send(doing: string, work: () => Promise<Proposed | undefined>) {
    setProblems([]);
    setProposed(undefined);
    setBusy(doing);
    work()
      .then(setProposed, (error: unknown) => setProblems(problemsIn(error)))
      .finally(() => setBusy(''));
  }
  const startable = mayStart && plans.length > 0 && proposed?.problems.length === 0;
  const upgrades = plans.some((plan) => plan.upgrades.length > 0);
  const warning = `It changes ${count(plans.length, 'cluster')}, and replaces what is parked or waiting there.${upgrades ? ' An upgrade cannot be undone past its point of no return.' : ''}`;

  return (
    <>
      <section class="card" aria-label="Changes">
        <header>
          <h2>Changes</h2>
          <p role="status" class={busy ? 'busy' : 'faint'}>
            {busy ||
              (proposed && (plans.length > 0 ? `${count(plans.length, 'cluster')} to change.` : 'Nothing to change.'))}
          </p>
          <div class="buttons">
            <button disabled={busy !== ''} onClick={() => send('Looking at the hosts…', () => planOf(subject))}>
              Plan
            </button>
            {startable && (
              <button class="primary" onClick={() => setAsking(true)}>
                Start
              </button>
            )}
          </div>
        </header>
        <Alert problems={[...problems, ...(proposed?.problems ?? [])]} />
        <Alert problems={plans.flatMap(({ warnings }) => warnings)} tone="warn" />
      </section>
      {shown.map((plan) => (
        <PlanView key={plan.cluster} plan={plan} title={`Plan of ${plan.cluster}`} />
      ))}
      {more}
      {asking && proposed && (
        <Confirmation
          action={{ title: 'Start this plan', warning }}
          onClose={(yes, reason) => {
            setAsking(false);
            const what = { digest: proposed.digest, reason: reason || undefined };
            if (yes) send('Checking that the plan still holds…', () => start(subject, what).then(() => undefined));
          }}
        />
      )}
    </>
  );
}
