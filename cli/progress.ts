import type { Progress } from '../cluster/operation.ts';
import { hasColour } from './output.ts';
import { Journal } from './views/journal.ts';
import { printed } from './views/text.ts';

export interface Display {
  show: (progress: Progress) => void;
  stop: () => void;
}

export function displayOf(stream: NodeJS.WriteStream, since: number): Display {
  const journal = new Journal(since);
  return {
    show: (progress) => void stream.write(printed(journal.news(progress, Date.now()), hasColour(stream))),
    stop: () => undefined,
  };
}
