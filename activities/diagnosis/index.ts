export { collectEvidence } from './evidence.ts';
export { examine } from './examine.ts';
