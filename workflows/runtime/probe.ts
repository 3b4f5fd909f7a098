// No operation: its answer shows that a worker is alive, which the server's list of pollers does not.
import { proxyLocalActivities } from '@temporalio/workflow';
import type { Probe } from '../../cluster/probe.ts';

const { checkNeeds } = proxyLocalActivities<{ checkNeeds: Probe }>({ startToCloseTimeout: '1m' });

export const probe: Probe = (needs) => checkNeeds(needs);
