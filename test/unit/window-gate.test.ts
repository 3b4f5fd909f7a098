import fc from 'fast-check';
import { expect, test } from 'vitest';
import { windowAt } from '../../cluster/gates/window.ts';

const berlin = (day, from, to) => ({ days: [day], start: from * 60, end: to * 60, timeZone: 'Europe/Berlin' });

// In 2026 Berlin's clocks change on two Sundays, 29 March and 25 October, at 01:00 UTC.
test.each([
  ['no windows mean any time', [], '01-01T00:00', 'open'],
  ['the start is inside', [berlin(4, 9, 17)], '01-01T08:00', 'open'],
  ['the end is outside', [berlin(4, 9, 17)], '01-01T16:00', '01-08T08:00'],
  ['the last second before it is outside', [berlin(4, 9, 17)], '01-01T07:59:59', '01-01T08:00'],
  ['a night belongs to the day it starts on', [berlin(6, 22, 4)], '01-04T02:00', 'open'],
  ['equal ends mean 24 hours', [berlin(4, 9, 9)], '01-02T07:59', 'open'],
  ['the earliest window counts', [berlin(6, 9, 17), berlin(5, 9, 17)], '01-01T00:00', '01-02T08:00'],
  ['local time holds across a change of the clocks', [berlin(1, 9, 17)], '03-27T00:00', '03-30T07:00'],
  ['a skipped start opens at the jump', [berlin(0, 2.5, 4)], '03-28T00:00', '03-29T01:00'],
  ['a wholly skipped window waits a week', [berlin(0, 2, 3)], '03-28T00:00', '04-05T00:00'],
  ['a repeated hour counts twice', [berlin(0, 2, 2.5)], '10-25T00:40', '10-25T01:00'],
])('%s', (_name, windows, now, wanted) => {
  const at = (time) => Date.parse(`2026-${time}Z`);
  expect(windowAt(windows, at(now))).toEqual(wanted === 'open' ? { open: true } : { open: false, opensAt: at(wanted) });
});

test('a window without days is an error, not an endless wait', () => {
  expect(() => windowAt([{ ...berlin(0, 1, 2), days: [] }], 0)).toThrow('at least one day');
});

test('around changes of the clocks, the answer is that of reading the clock every quarter of an hour', () => {
  const QUARTER = 15 * 60_000;
  const changes = Object.entries({
    'Europe/Berlin': '2026-10-25',
    'America/New_York': '2026-03-08',
    'America/Santiago': '2026-09-06',
    'Australia/Lord_Howe': '2026-04-05',
    'Asia/Kathmandu': '2026-01-04',
    'Pacific/Apia': '2011-12-30',
  });
  const minutes = fc.oneof(fc.nat(16), fc.nat(95)).map((quarters) => quarters * 15);
  const shapes = fc.record({ days: fc.subarray([0, 1, 5, 6], { minLength: 1 }), start: minutes, end: minutes });
  const offsets = fc.integer({ min: -200, max: 60 });
  const property = fc.property(fc.constantFrom(...changes), shapes, offsets, ([timeZone, date], shape, offset) => {
    const format = new Intl.DateTimeFormat('sv-SE', { timeZone, dateStyle: 'short', timeStyle: 'short' });
    const isOpen = (ms) => {
      const local = new Date(`${format.format(ms).replace(' ', 'T')}Z`);
      const [day, time] = [local.getUTCDay(), local.getUTCHours() * 60 + local.getUTCMinutes()];
      const { days, start, end } = shape;
      if (start < end) return days.includes(day) && time >= start && time < end;
      return (days.includes(day) && time >= start) || (days.includes((day + 6) % 7) && time < end);
    };
    const now = Date.parse(date) + offset * QUARTER;
    let opensAt = now;
    while (!isOpen(opensAt)) opensAt += QUARTER;
    expect(windowAt([{ ...shape, timeZone }], now)).toEqual(
      opensAt === now ? { open: true } : { open: false, opensAt },
    );
  });
  fc.assert(property, { seed: 1, numRuns: 400 });
});
