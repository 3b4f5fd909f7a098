// The acceptance test of `slipway check`: what it tries, and on which nodes.
import type { Problem } from './problem.ts';

export const CHECK_IMAGE = 'docker.io/library/busybox:1.37';

/** Every pod calls every other, so the work grows with the square of this. */
export const MOST_NODES = 12;

export const TESTS = {
  pods: 'A pod starts on each node',
  logs: 'Its log can be read',
  exec: 'A command runs in it',
  network: 'Pods reach each other',
  service: 'A Service answers',
  dns: "A Service's name resolves",
  aggregation: 'Aggregated APIs answer',
};
export type TestName = keyof typeof TESTS;

export interface TestResult {
  name: TestName;
  /** Of nodes, or of aggregated APIs. What an earlier failure kept from being tried is not counted. */
  tried: number;
  problems: Problem[];
}

/** All, or as many as fit, evenly spaced. Each run begins at another `offset`, from 0 to 1. */
export function sampleOf<T>(items: T[], offset: number): T[] {
  if (items.length <= MOST_NODES) return items;
  const picked = Array.from({ length: MOST_NODES }, (_, index) =>
    Math.floor(((index + offset) * items.length) / MOST_NODES),
  );
  return items.filter((_, index) => picked.includes(index));
}
