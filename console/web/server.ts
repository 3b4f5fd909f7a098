// The page's requests. All go to the origin that served it.
import { createContext } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import type { OperationRecord } from '../../cluster/audit.ts';
import { Failure, type Problem } from '../../cluster/problem.ts';
import type {
  ClusterView,
  FleetSteering,
  FleetView,
  HistoryPage,
  Me,
  Proposed,
  Refusal,
  Start,
  Steering,
} from '../api.ts';

interface Answers {
  clusters: ClusterView[];
  cluster: ClusterView;
  me: Me;
  fleet: FleetView;
  history: HistoryPage;
  record: { record: OperationRecord; damage: Problem[] };
}

type Query = Record<string, string>;

const POLL_MS = 1000;
const STALE_MS = 10_000;
const PATIENCE_MS = 60_000;
/** A plan reads every host. */
const PLAN_PATIENCE_MS = 30 * 60_000;
const OFFLINE: Problem = {
  name: 'Offline',
  reason: 'The console does not answer, so what is shown may be out of date.',
  remedy: 'Check that `slipway console` is running. This page keeps trying.',
};

export const problemsIn = (error: unknown) => (error instanceof Failure ? error.problems : [OFFLINE]);

/** The server is built from the same source, so the shape of its answers is not checked again. */
const bodyOf = <T>(response: Response) => response.json() as Promise<T>;

async function request(name: string, query: Query, init: RequestInit, patience = PATIENCE_MS): Promise<Response> {
  // A relative address would inherit a password typed into the address bar, which fetch refuses.
  const url = `${location.origin}/api/${name}?${new URLSearchParams(query).toString()}`;
  const response = await fetch(url, { ...init, signal: AbortSignal.timeout(patience) });
  if (response.ok || response.status === 304) return response;
  if (response.status === 401) {
    const reason = 'You are no longer signed in.';
    throw new Failure('refused', { name: 'SignIn', reason, remedy: 'Reload the page, and sign in again.' });
  }
  throw new Failure('refused', ...(await bodyOf<Refusal>(response)).problems);
}

async function post(name: string, query: Query, body: object, patience?: number): Promise<void> {
  const headers = { 'content-type': 'application/json' };
  await request(name, query, { method: 'POST', headers, body: JSON.stringify(body) }, patience);
}

export type Subject = { cluster: string } | { fleet: string };

export const steer = (cluster: string, steering: Steering) => post('steer', { cluster }, steering);
export const steerFleet = (fleet: string, steering: FleetSteering) => post('steer-fleet', { fleet }, steering);
export const start = (subject: Subject, what: Start) => post('start', subject, what, PLAN_PATIENCE_MS);
export const signOut = () => post('sign-out', {}, {});

export async function planOf(subject: Subject): Promise<Proposed> {
  return bodyOf<Proposed>(await request('plan', subject, {}, PLAN_PATIENCE_MS));
}

/** Until the console has said who is looking, nothing may be done. */
export const Rights = createContext<Pick<Me, 'maySteer' | 'mayStart'>>({ maySteer: false, mayStart: false });

export interface Live<T> {
  /** The last good answer. */
  value?: T;
  /** The console has not confirmed it lately, as after a sleep or in a tab that was hidden. */
  stale: boolean;
  problems: Problem[];
}

/** Keeps asking for as long as the tab is in view. */
export function useLive<K extends keyof Answers>(name: K, query: Query = {}): Live<Answers[K]> {
  const [live, setLive] = useState<Omit<Live<Answers[K]>, 'stale'>>({ problems: [] });
  const confirmedAt = useRef(Date.now());
  useEffect(() => {
    let [etag, wanted] = ['', true];
    async function ask() {
      try {
        const response = await request(name, query, { headers: { 'if-none-match': etag } });
        confirmedAt.current = Date.now();
        if (response.status === 304) return;
        const value = await bodyOf<Answers[K]>(response);
        etag = response.headers.get('etag') ?? '';
        if (wanted) setLive({ value, problems: [] });
      } catch (error) {
        etag = '';
        if (wanted) setLive(({ value }) => ({ value, problems: problemsIn(error) }));
      }
    }
    async function poll() {
      while (wanted) {
        if (!document.hidden) await ask();
        await new Promise((resolve) => setTimeout(resolve, POLL_MS));
      }
    }
    void poll();
    return () => (wanted = false);
  }, [name, JSON.stringify(query)]);
  return { ...live, stale: Date.now() - confirmedAt.current > STALE_MS };
}

/** A view that is stale says nothing of the present. */
export function current(view: ClusterView, stale: boolean): ClusterView {
  return stale ? { name: view.name, known: false, interrupted: false, problems: [] } : view;
}

/** The time, renewed each second. */
export function useNow(): number {
  const [, tick] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => tick(Date.now()), 1000);
    return () => clearInterval(timer);
  }, []);
  return Date.now();
}
