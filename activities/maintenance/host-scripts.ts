// What runs on the host. Each of these may be run any number of times, also at once and long after it was sent.
import { quote } from '../../access/host/quote.ts';
import type { Script } from '../../cluster/intent.ts';
import { MAINTENANCE } from './records.ts';

export const UNIT = 'slipway-maintenance.service';
export const RUNS = `${MAINTENANCE}/runs`;
/** Held for as long as any script runs, whichever round it is of. */
const LOCK = `${MAINTENANCE}/lock`;
const BOOT_ID = '/proc/sys/kernel/random/boot_id';
/** EX_TEMPFAIL. */
export const BUSY = 75;
/** From timeout(1). */
export const TIMED_OUT = 124;
/** For `LAUNCH`, `IDLE` and `REBOOT`, none of which waits for the operator's script. */
export const COMMAND_MS = 60_000;

/**
 * Runs `script` in its folder at most once. `started` is on disk before the script begins, and holds the boot id.
 * `result` appears when it has ended, and holds the exit code and then the end of its output.
 */
export function runner(folder: string, { text, timeoutSeconds }: Script, env: Record<string, string>): string {
  // The interpreter is named, so that /var may be mounted noexec.
  const interpreter = /^#!(.*\S)/.exec(text)?.[1] ?? '/bin/sh';
  const exports = Object.entries({ HOME: '/root', ...env }).map(([name, value]) => `export ${name}=${quote(value)}`);
  return `run=${quote(folder)} interpreter=${quote(interpreter)}
${exports.join('\n')}
keep() { sync -d "$run/draft" && mv "$run/draft" "$run/$1" && sync -d "$run"; }
exec 9>>${LOCK}
flock -w 5 9 && [ ! -e "$run/started" ] || exit 0
cat ${BOOT_ID} >"$run/draft" && keep started || exit
(umask 077; : >"$run/output"; : >"$run/draft")
cd /; set -f
timeout -k 10 ${timeoutSeconds} $interpreter "$run/script" </dev/null >"$run/output" 2>&1 9>&-
code=$?
{ echo $code; tail -c 4096 "$run/output"; } >"$run/draft" && keep result
`;
}

/** As a unit of its own, a script outlives the login, and the host worker. */
export const LAUNCH = `
said=$(systemd-run --quiet --collect --unit=${UNIT} /bin/sh "$RUN/runner" 2>&1)
for try in $(seq 100); do [ ! -e "$RUN/started" ] || exit 0; sleep 0.1; done
printf '%s\\n' "$said"; exit 1`;

export const IDLE = `[ ! -e ${LOCK} ] || flock -n -E ${BUSY} ${LOCK} true`;

/** The boot id is compared on the host, so a request that arrives late cannot end the next boot. */
export const REBOOT = `
[ "$(cat ${BOOT_ID})" = "$LEAVES_BOOT" ] || exit 0
stopping() { [ "$(systemctl is-system-running)" = stopping ]; }
stopping || systemctl reboot || stopping`;
