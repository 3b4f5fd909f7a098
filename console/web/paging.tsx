import { useState } from 'preact/hooks';

/** Beyond this many, the items of a list are shown a page at a time. */
export const PAGE = 24;

/** The first items, and the button for more of them while there are any. */
export function usePage<T>(items: T[]) {
  const [most, setMost] = useState(PAGE);
  const more = items.length > most && (
    <button onClick={() => setMost(most * 4)}>Show more of the other {items.length - most}</button>
  );
  return { shown: items.slice(0, most), more };
}
