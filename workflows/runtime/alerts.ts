import { startChild, uuid4 } from '@temporalio/workflow';
import type { Alert, AlertInput, Webhook } from '../../cluster/alerts.ts';

/** Resolves once the alert is on its way, with whether it arrives. It outlives the workflow that raises it. */
export async function raise(
  all: Webhook[] | undefined,
  news: Omit<Alert, 'id' | 'at'>,
): Promise<{ arrival: Promise<boolean> }> {
  const webhooks = all?.filter(({ events }) => events.includes(news.event)) ?? [];
  if (webhooks.length === 0) return { arrival: Promise.resolve(true) };
  const alert = { ...news, id: uuid4(), at: Date.now() };
  const child = await startChild<(input: AlertInput) => Promise<void>>('alert', {
    workflowId: `slipway-alert/${news.cluster}/${alert.id}`,
    args: [{ format: 1, webhooks, alert }],
    parentClosePolicy: 'ABANDON',
    cancellationType: 'ABANDON',
    workflowExecutionTimeout: '6h',
  });
  return {
    arrival: child.result().then(
      () => true,
      () => false,
    ),
  };
}
