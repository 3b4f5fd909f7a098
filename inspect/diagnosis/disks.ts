import type { Disk } from '../../cluster/facts.ts';
import { shellWord } from '../../cluster/shell-word.ts';
import { MIB, sizeOf } from '../../cluster/words.ts';
import { EVERYTHING, type ExaminedHost, type Symptom } from './examination.ts';

/**
 * Full is less than 1% free, and less than `floor`. `low` is the share at which a kubelet with default settings starts
 * to evict pods.
 */
const SUPPLIES = [
  {
    of: ({ bytes, freeBytes }: Disk) => ({ all: bytes, free: freeBytes }),
    floor: 256 * MIB,
    low: 0.1,
    words: { full: 'is full', low: 'is nearly full', amount: sizeOf, unit: '' },
    finder: 'du -xh --max-depth=3',
  },
  {
    of: ({ inodes, freeInodes }: Disk) => ({ all: inodes, free: freeInodes }),
    floor: 1000,
    low: 0.05,
    words: { full: 'is out of inodes', low: 'is nearly out of inodes', amount: String, unit: ' inodes' },
    finder: 'du -x --inodes --max-depth=3',
  },
];

/** From 0 to 1: of its bytes or its inodes, whichever are scarcer. */
export function fullnessOf(disk: Disk): number {
  return Math.max(...SUPPLIES.map(({ of }) => of(disk)).map(({ all, free }) => (all > 0 ? 1 - free / all : 0)));
}

export function diskSigns({ disks = [] }: ExaminedHost): Symptom[] {
  return disks.flatMap((disk) =>
    SUPPLIES.flatMap(({ of, floor, low, words, finder }): Symptom[] => {
      const { all, free } = of(disk);
      if (free >= all * low) return [];
      const full = free < Math.min(all / 100, floor);
      const figures = `${words.amount(free)} of ${words.amount(all)}${words.unit} free`;
      const sign = {
        reason: `The file system at ${disk.mount} ${full ? words.full : words.low}: ${figures}. It holds ${disk.holds.join(', ')}.`,
        remedy: `Make room on it, or enlarge it. \`${finder} ${shellWord(disk.mount)} | sort -h | tail\` shows what fills it. Delete nothing of etcd's data.`,
      };
      return [full ? { name: 'DiskFull', ...sign, explains: EVERYTHING } : { name: 'DiskLow', ...sign, warning: true }];
    }),
  );
}
