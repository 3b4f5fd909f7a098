export { collectEvidence } from './evidence.ts';
export { examine } from './examine.ts';
export { examineArrival } from './arrival.ts';
export { examineWorkloads } from './workloads.ts';
