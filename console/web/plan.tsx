// The plan that was confirmed, with its diffs.
import { useState } from 'preact/hooks';
import { count } from '../../cluster/lists.ts';
import type { Change, Plan } from '../../cluster/plan.ts';
import { usePage } from './paging.tsx';

function toneOf(line: string): string | undefined {
  if (/^(@@|--- |\+\+\+ )/.test(line)) return 'faint';
  return line.startsWith('+') ? 'added' : line.startsWith('-') ? 'removed' : undefined;
}

function Changes({ title, note, changes, first }: { title: string; note: string; changes: Change[]; first: boolean }) {
  const [open, setOpen] = useState(first);
  if (changes.length === 0) {
    return (
      <p class="unchanged">
        <b>{title}</b> <span class="faint">{note}</span>
      </p>
    );
  }
  return (
    <details open={open} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        <b>{title}</b> <span class="faint">{[count(changes.length, 'change'), note].filter(Boolean).join(', ')}</span>
      </summary>
      {open &&
        changes.map(({ what, reason, diff, restarts }) => (
          <div class="change">
            <p>
              <code>{what}</code> {reason} {restarts && <span class="tag">restarts {restarts}</span>}
            </p>
            {diff && (
              <pre class="diff" tabIndex={0} role="group" aria-label={`Diff of ${what}`}>
                {diff
                  .trimEnd()
                  .split('\n')
                  .map((line) => (
                    <span class={toneOf(line)}>{`${line}\n`}</span>
                  ))}
              </pre>
            )}
          </div>
        ))}
    </details>
  );
}

export function PlanView({ plan, title = 'Plan' }: { plan: Plan; title?: string }) {
  const parts = [
    ...plan.hosts
      .filter(({ action }) => action !== 'none')
      .map(({ name, address, action, note, drain, dropsMember, changes }) => ({
        title: name ?? address,
        note: [
          action !== 'change' && action,
          note,
          drain && 'drained first',
          dropsMember && 'DROPS its former etcd member',
        ]
          .filter(Boolean)
          .join(', '),
        changes,
      })),
    ...(plan.changes.length > 0 ? [{ title: 'the cluster', note: '', changes: plan.changes }] : []),
  ];
  const first = parts.find(({ changes }) => changes.length > 0);
  const { shown, more } = usePage(parts);
  return (
    <section class="card plan" aria-label={title}>
      <h2>{title}</h2>
      {plan.create && <p>Create the cluster at {plan.from}.</p>}
      {plan.upgrades.length > 0 && (
        <p>
          Upgrade {[plan.from, ...plan.upgrades].join(' → ')}
          {plan.trial && ', with a trial before the point of no return'}.
        </p>
      )}
      <div>
        {shown.map((part) => (
          <Changes {...part} first={part === first} />
        ))}
      </div>
      {more}
    </section>
  );
}
