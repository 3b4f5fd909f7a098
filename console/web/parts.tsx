// Small pieces that every view uses.
import type { ComponentChildren } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import type { Problem } from '../../cluster/problem.ts';
import { usePage } from './paging.tsx';
import { TONES } from './words.ts';

export function Badge({ state, title = state }: { state: keyof typeof TONES; title?: string }) {
  return <span class={`badge ${TONES[state]}`}>{title}</span>;
}

/** A view's heading. It takes the focus, so that the keyboard and a screen reader start at the new view. */
export function Title({ children }: { children: string }) {
  const heading = useRef<HTMLHeadingElement>(null);
  useEffect(() => {
    document.title = `${children} · Slipway`;
    if (location.hash) heading.current?.focus();
  }, [children]);
  return (
    <h1 ref={heading} tabIndex={-1}>
      {children}
    </h1>
  );
}

export function Fact({ name, tone, children }: { name: string; tone?: string; children: ComponentChildren }) {
  return (
    <div class="fact">
      <dt>{name}</dt>
      <dd class={tone}>{children}</dd>
    </div>
  );
}

/** Slipway's messages put commands in backticks. */
export function Prose({ text }: { text: string }) {
  return <>{text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? <code>{part}</code> : part))}</>;
}

export function Problems({ problems }: { problems: Problem[] }) {
  const { shown, more } = usePage(problems);
  return (
    <>
      {shown.map(({ name, reason, remedy, evidence = [] }) => (
        <div class="problem">
          <p>
            <span class="tag">{name}</span> <bdi>{reason}</bdi>
          </p>
          {evidence.length > 0 && (
            <pre tabIndex={0} role="group" aria-label="Evidence">
              {evidence.join('\n')}
            </pre>
          )}
          {remedy && (
            <p class="faint">
              <Prose text={remedy} />
            </p>
          )}
        </div>
      ))}
      {more}
    </>
  );
}

/** Stays in the page while empty: a screen reader announces only changes to a region that it already knows. */
export function Alert({ problems, tone = 'bad' }: { problems: Problem[]; tone?: 'bad' | 'warn' }) {
  return (
    <div role={tone === 'bad' ? 'alert' : undefined} class={`notice ${tone}`}>
      <Problems problems={problems} />
    </div>
  );
}
