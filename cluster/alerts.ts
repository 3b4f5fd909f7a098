// What is posted to a webhook.
import type { Problem } from './problem.ts';
import type { SecretRef } from './secret.ts';

export const ALERT_EVENTS = ['parked', 'waiting', 'failed', 'drift', 'backup-failed'] as const;
export type AlertEvent = (typeof ALERT_EVENTS)[number];

export interface Webhook {
  url: SecretRef;
  events: AlertEvent[];
  /** Microsoft Teams shows only a card. */
  for?: 'teams';
}

/** It holds no evidence and no output, where a secret could hide. */
export interface Alert {
  /** The same in each try, so that a receiver can drop a repeat. */
  id: string;
  event: AlertEvent;
  at: number;
  cluster: string;
  fleet?: string;
  operation?: string;
  host?: string;
  /** Completes "Cluster NAME: ...". */
  title: string;
  cause: string;
  /** What to do, with the command in backticks. */
  next: string;
}

export interface AlertInput {
  format: 1;
  webhooks: Webhook[];
  alert: Alert;
}

export interface AlertActivities {
  postAlert(webhook: Webhook, alert: Alert): Promise<void>;
}

const LONGEST_CAUSE = 1000;

export function causeAmong([first, ...more]: Problem[]): string {
  const reason = (first?.reason ?? '').slice(0, LONGEST_CAUSE);
  return more.length > 0 ? `${reason} (And ${more.length} more.)` : reason;
}

export function bodyFor(webhook: Webhook, alert: Alert): object {
  const { cluster, fleet, title, host, cause, next } = alert;
  const lines = [
    `Cluster ${cluster}${fleet ? ` of fleet ${fleet}` : ''}: ${title}${host ? ` on ${host}` : ''}.`,
    cause,
    next,
  ];
  // To Slack, <!channel> calls everyone and <...> is a link.
  const text = lines
    .filter(Boolean)
    .join('\n')
    .replaceAll('&', '&amp;')
    .replaceAll('<', '&lt;')
    .replaceAll('>', '&gt;');
  if (webhook.for !== 'teams') return { format: 1, kind: 'Alert', text, ...alert };
  // Unlike a TextBlock, a TextRun is not read as Markdown.
  const body = lines
    .filter(Boolean)
    .map((line) => ({ type: 'RichTextBlock', inlines: [{ type: 'TextRun', text: line }] }));
  const content = { type: 'AdaptiveCard', version: '1.2', body };
  return { type: 'message', attachments: [{ contentType: 'application/vnd.microsoft.card.adaptive', content }] };
}
