// Go's durations, which kubeadm's documents use and the Cluster document borrows.

const SECONDS_PER: Record<string, number> = { ns: 1e-9, us: 1e-6, µs: 1e-6, μs: 1e-6, ms: 1e-3, s: 1, m: 60, h: 3600 };
const TERM = /(\d+(?:\.\d*)?|\.\d+)(ns|[uµμ]s|ms|s|m|h)/gy;
/** Go counts nanoseconds in 64 bits. */
const LONGEST = 2 ** 63 / 1e9;

/** Seconds for text such as `1h30m`, or undefined where Go would refuse it. */
export function parseDuration(text: string): number | undefined {
  const unsigned = text.replace(/^[+-]/, '');
  if (unsigned === '0') return 0;
  let [seconds, read] = [0, 0];
  for (const [term, amount = '', unit = ''] of unsigned.matchAll(TERM)) {
    seconds += Number(amount) * (SECONDS_PER[unit] ?? NaN);
    read += term.length;
  }
  if (read === 0 || read < unsigned.length || seconds >= LONGEST) return undefined;
  return text.startsWith('-') ? 0 - seconds : seconds;
}

/** As Go prints it, to the millisecond: `8760h0m0s`, `4m0s`, `1.5s`, `250ms`. */
export function formatDuration(seconds: number): string {
  const ms = Math.round(Math.abs(seconds) * 1000);
  if (ms === 0) return '0s';
  const sign = seconds < 0 ? '-' : '';
  if (ms < 1000) return `${sign}${ms}ms`;
  const [hours, minutes] = [Math.floor(ms / 3_600_000), Math.floor(ms / 60_000) % 60];
  return `${sign}${hours ? `${hours}h` : ''}${hours || minutes ? `${minutes}m` : ''}${(ms % 60_000) / 1000}s`;
}
