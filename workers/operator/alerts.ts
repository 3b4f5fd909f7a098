import { ApplicationFailure } from '@temporalio/common';
import { postAlert } from '../../access/webhook.ts';
import type { AlertActivities } from '../../cluster/alerts.ts';
import { messageOf } from '../../cluster/problem.ts';

export const alertActivities: AlertActivities = {
  // A secret that is missing may yet be put there, so every failure is tried again.
  postAlert: (webhook, alert) =>
    postAlert(webhook, alert).catch((error: unknown) => {
      throw ApplicationFailure.retryable(messageOf(error), 'Webhook');
    }),
};
