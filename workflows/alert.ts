// One alert, to each webhook that wants it. It is a workflow of its own, so that its retries hold up nothing.
import { proxyActivities } from '@temporalio/workflow';
import type { AlertActivities, AlertInput } from '../cluster/alerts.ts';

const activities = proxyActivities<AlertActivities>({
  startToCloseTimeout: '20s',
  scheduleToCloseTimeout: '6h',
  retry: { initialInterval: '1s', maximumInterval: '5m' },
});

export async function alert({ webhooks, alert: news }: AlertInput): Promise<void> {
  const posts = webhooks.map((webhook) => activities.postAlert(webhook, news));
  await Promise.allSettled(posts);
  await Promise.all(posts);
}
