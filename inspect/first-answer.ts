/** A host that has not answered by then may be hanging, so the next is asked beside it. */
const HEAD_START_MS = 1_000;

export interface HostAnswer<H, T> {
  host: H;
  value: T;
}

/**
 * The first `good` answer of any host, or else the first of all. In a healthy cluster only one host is asked, and in an
 * outage their deadlines run side by side. `signal` ends the wait with what there is.
 */
export function firstAnswer<H, T>(
  hosts: H[],
  ask: (host: H) => Promise<T>,
  { good = () => true, signal }: { good?: (value: T) => boolean; signal?: AbortSignal } = {},
): Promise<HostAnswer<H, T> | undefined> {
  return new Promise((resolve) => {
    const unasked = [...hosts];
    let open = 0;
    let fallback: HostAnswer<H, T> | undefined;
    let timer: NodeJS.Timeout | undefined;

    function end(answer: HostAnswer<H, T> | undefined): void {
      unasked.length = 0;
      clearTimeout(timer);
      resolve(answer);
    }

    function askNext(): void {
      clearTimeout(timer);
      const host = unasked.shift();
      if (host === undefined) {
        if (open === 0) end(fallback);
        return;
      }
      open++;
      timer = setTimeout(askNext, HEAD_START_MS);
      void ask(host)
        .then((value) => {
          fallback ??= { host, value };
          if (good(value)) end({ host, value });
        })
        .catch(() => undefined)
        .then(() => {
          open--;
          askNext();
        });
    }

    signal?.addEventListener('abort', () => end(fallback));
    askNext();
  });
}
