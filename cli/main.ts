// The `slipway` program.
import { EXIT } from './exit.ts';
import { run } from './program.ts';

const interrupt = new AbortController();
for (const signal of ['SIGINT', 'SIGTERM']) {
  process.on(signal, () => (interrupt.signal.aborted ? process.exit(EXIT.interrupted) : interrupt.abort()));
}

const streams = [process.stdout, process.stderr];
for (const stream of streams) {
  // A reader that goes away, as `head` does, must not stop an operation halfway. A full disk must not pass for success.
  stream.on('error', (error: NodeJS.ErrnoException) => {
    if (error.code === 'EPIPE' || process.exitCode) return;
    process.exitCode = EXIT.failed;
    process.stderr.write(`error: The output could not be written: ${error.message}\n`);
  });
}

const code = await run(process.argv.slice(2), interrupt.signal);
// Attempts on dead hosts may still hold sockets, so the program does not wait for its event loop to drain.
for (const stream of streams) await new Promise((flushed) => stream.write('', () => setImmediate(flushed)));
process.exit(code === EXIT.done ? process.exitCode : code);
