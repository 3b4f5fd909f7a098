/** Longer than the pause between two polls of a wait. */
const LINGER_MS = 5_000;

/**
 * A client, all of whose methods but `close` return promises, that is closed when unused and made anew when needed.
 * Its open socket would otherwise keep the host's SSH connection from ever being idle.
 */
export function lingering<Client extends { close(): void }>(make: () => Client, lingerMs = LINGER_MS): Client {
  const first = make();
  let client: Client | undefined = first;
  let timer: NodeJS.Timeout | undefined;
  let [calls, closed] = [0, false];

  function release(): void {
    client?.close();
    client = undefined;
  }

  function close(): void {
    clearTimeout(timer);
    closed = true;
    (client ??= make()).close();
  }

  async function call(name: string | symbol, args: unknown[]): Promise<unknown> {
    clearTimeout(timer);
    calls++;
    try {
      const method: unknown = Reflect.get((client ??= make()), name);
      const result: unknown = typeof method === 'function' ? await Reflect.apply(method, client, args) : method;
      return result;
    } finally {
      if (--calls === 0 && !closed) timer = setTimeout(release, lingerMs).unref();
    }
  }

  return new Proxy(first, {
    get(_first, name): unknown {
      const member: unknown = Reflect.get(first, name);
      if (typeof member !== 'function') return member;
      return name === 'close' ? close : (...args: unknown[]) => call(name, args);
    },
  });
}
