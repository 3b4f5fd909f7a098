import { defineConfig } from 'vitest/config';

const MINUTE = 60_000;

/** They share the rigs of their folders, and run as scenarios so that CI keeps to its time. */
const LONG = [
  'test/integration/compose.test.ts',
  ...[
    'audit',
    'batches',
    'console',
    'console-team',
    'console-truth',
    'etcd-space',
    'files',
    'interruptions',
    'put-back',
    'recovery',
    'rotation-faults',
  ].map((name) => `test/workflow/${name}.test.ts`),
];

/** Time limits only stop a test that hangs. Those of hooks leave room to install programs on first use. */
function project(name: string, testMinutes: number, hookMinutes: number, options = {}) {
  const limits = { testTimeout: testMinutes * MINUTE, hookTimeout: hookMinutes * MINUTE };
  return { test: { name, include: [`test/${name}/**/*.test.ts`], exclude: LONG, ...limits, ...options } };
}

/** A lab cluster needs the whole machine: one file at a time, after every project of a lower order. */
const alone = (groupOrder: number) => ({ fileParallelism: false, sequence: { groupOrder } });

export default defineConfig({
  test: {
    // Tests on fake hosts mostly wait for Temporal, so more files run at once than there are cores.
    maxWorkers: 4,
    projects: [
      // Loading the source anew for each file would take longer than these tests do.
      project('unit', 1, 5, { isolate: false, restoreMocks: true }),
      project('integration', 5, 15),
      project('workflow', 5, 15, { globalSetup: 'test/workflow/setup.ts' }),
      project('e2e', 30, 30, alone(1)),
      project('scenarios', 90, 30, { ...alone(2), include: ['test/scenarios/**/*.test.ts', ...LONG], exclude: [] }),
    ],
  },
});
