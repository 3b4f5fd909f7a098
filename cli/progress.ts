// Shows an operation's progress: in place on a screen, and as lines anywhere else.
import type { Progress } from '../cluster/operation.ts';
import { hasColour, isScreen } from './output.ts';
import { boardLines } from './views/board.ts';
import { Journal } from './views/journal.ts';
import { printed } from './views/text.ts';

const REDRAW_MS = 250;
/** Wide characters take two columns. With wrapping off they cannot make the board taller than it was counted. */
const [WRAP_OFF, WRAP_ON] = ['\x1b[?7l', '\x1b[?7h'];
const [CLEAR_LINE, CLEAR_BELOW] = ['\x1b[K', '\x1b[J'];

export interface Display {
  show: (progress: Progress) => void;
  /** May be called twice. */
  stop: () => void;
}

export function displayOf(stream: NodeJS.WriteStream, since: number): Display {
  // A terminal that tells no size, as in some CI systems, cannot be drawn on.
  if (isScreen(stream) && stream.columns > 0 && stream.rows > 0 && !process.env.CI) return screenOf(stream);
  return logOf(stream, new Journal(since));
}

function logOf(stream: NodeJS.WriteStream, journal: Journal): Display {
  let latest: Progress | undefined;
  function show(progress: Progress | undefined): void {
    latest = progress;
    const news = progress ? journal.news(progress, Date.now()) : [];
    if (news.length > 0) stream.write(printed(news, hasColour(stream)));
  }
  // A long wait brings no new Progress, and is worth a line all the same.
  const timer = setInterval(() => show(latest), 1000);
  return { show, stop: () => clearInterval(timer) };
}

/** Each frame is one write that leaves the terminal as it found it, so even `kill -9` leaves nothing to repair. */
function screenOf(stream: NodeJS.WriteStream): Display {
  let latest: Progress | undefined;
  let drawn = { text: '', height: 0 };

  function draw(): void {
    if (!latest) return;
    const lines = boardLines(latest, Date.now(), { width: stream.columns - 1, height: stream.rows - 1 });
    const text = printed(lines, hasColour(stream)).replace(/^(?=.*\n)/gm, CLEAR_LINE);
    if (text === drawn.text) return;
    const up = drawn.height > 0 ? `\x1b[${drawn.height}A` : '';
    stream.write(`\r${up}${WRAP_OFF}${text}${CLEAR_BELOW}${WRAP_ON}`);
    drawn = { text, height: lines.length };
  }

  // Progress does not change during a long step, but its clock must move.
  const timer = setInterval(draw, REDRAW_MS);
  return {
    show: (progress) => void (latest = progress),
    stop() {
      clearInterval(timer);
      draw();
      if (latest) stream.write(`\r${CLEAR_LINE}`);
      latest = undefined;
    },
  };
}
