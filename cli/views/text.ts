// Views are pure functions to lines. Only `printed` turns lines into what a terminal gets.
import { stripVTControlCharacters } from 'node:util';

const COLOURS = { strong: 1, faint: 2, bad: 31, good: 32, notice: 33 };
export type Tone = keyof typeof COLOURS;
export type Line = string | { text: string; tone: Tone };

export const toned = (tone: Tone | undefined, text: string): Line => (tone ? { text, tone } : text);
const textOf = (line: Line) => (typeof line === 'string' ? line : line.text);

export function reworded(line: Line, change: (text: string) => string): Line {
  return typeof line === 'string' ? change(line) : { ...line, text: change(line.text) };
}

/** Hosts write much of what is shown, and must not be able to steer the terminal or reorder a line. */
export function plain(text: string): string {
  return stripVTControlCharacters(text)
    .replaceAll('\t', '  ')
    .replace(/(?!\n)[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu, '');
}

export const oneLine = (text: string) => plain(text).replace(/\s+/g, ' ').trim();

export function printed(lines: Line[], colour = false): string {
  const paint = (line: Line) => {
    const text = plain(textOf(line));
    return colour && typeof line !== 'string' ? `\x1b[${COLOURS[line.tone]}m${text}\x1b[0m\n` : `${text}\n`;
  };
  return lines.map(paint).join('');
}

export function indented(lines: Line[], by = '  '): Line[] {
  return lines.map((line) => reworded(line, (text) => text.replace(/^(?=.)/gm, by)));
}

/** With a blank line between those that have any. */
export function paragraphs(...parts: Line[][]): Line[] {
  return parts.filter((part) => part.length > 0).flatMap((part, index) => (index > 0 ? ['', ...part] : part));
}

export function columns(rows: string[][], leastWidths: number[] = []): string[] {
  const cells = rows.map((row) => row.map(oneLine));
  const widths = [...leastWidths];
  for (const row of cells) row.forEach((cell, at) => (widths[at] = Math.max(widths[at] ?? 0, cell.length)));
  return cells.map((row) =>
    row
      .map((cell, at) => cell.padEnd(widths[at] ?? 0))
      .join('  ')
      .trimEnd(),
  );
}

export function hostTitle({ name, address }: { name?: string; address: string }): string {
  return name && name !== address ? `${name} (${address})` : address;
}

/** `7s`, `2m05s`, `3h10m`, `364d`. */
export function span(ms: number): string {
  const seconds = Math.max(0, Math.floor(ms / 1000));
  const [minutes, hours] = [Math.floor(seconds / 60), Math.floor(seconds / 3600)];
  const rest = (amount: number) => String(amount % 60).padStart(2, '0');
  if (hours >= 48) return `${Math.floor(hours / 24)}d`;
  if (hours > 0) return `${hours}h${rest(minutes)}m`;
  return minutes > 0 ? `${minutes}m${rest(seconds)}s` : `${seconds}s`;
}
