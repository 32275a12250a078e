// What the stream does not carry: read when a view needs it, and kept fresh for as long as that view is on the screen.

import { computed, effect, type Signal, signal, untracked } from "@preact/signals";
import { useEffect, useRef, useState } from "preact/hooks";
import { call } from "../api/http";
import type { BoxStatus, Health, RunSummary } from "../api/schema";
import { hasFolder } from "../ui/words";
import { key } from "./session";
import { revision } from "./store";
import { visible } from "./stream";

export interface Fetched<T> {
  data?: T;
  error?: Error;
}

export interface Watched<T> {
  state: Signal<Fetched<T>>;
  reload(): Promise<void>;
}

/** Read again at this interval and at each revision, but only while something shows it. */
export function watched<T>(path: string, seconds: number): Watched<T> {
  let latest = 0;
  let stop = () => {};
  const state = signal<Fetched<T>>({}, { watched: () => queueMicrotask(start), unwatched: () => queueMicrotask(end) });

  async function reload() {
    const mine = ++latest;
    const result = await call<T>("GET", path).then(
      (data) => ({ data }),
      (error: Error) => ({ data: state.peek().data, error }),
    );
    const same = !state.peek().error && JSON.stringify(result) === JSON.stringify(state.peek());
    if (mine === latest && !same) state.value = result;
  }

  function start() {
    stop = effect(() => {
      if (!key.value || !visible.value || revision.value < 0) return;
      let timer = 0;
      let wanted = true;
      const again = () =>
        reload().then(() => {
          if (wanted) timer = setTimeout(again, seconds * 1000);
        });
      untracked(again);
      return () => {
        wanted = false;
        clearTimeout(timer);
      };
    });
  }

  function end() {
    stop();
  }

  return { state, reload };
}

export const boxStatus = watched<BoxStatus>("/v1/status", 5);
export const health = watched<Health>("/v1/doctor", 15);
export const mayApprove = computed(() => boxStatus.state.value.data?.key.scopes.includes("approve") ?? false);
/** Only the owner writes to the library. */
export const ownsBox = computed(() => mayApprove.value && !boxStatus.state.value.data?.key.person);

/** Only an admin's key may set work going in a folder that was named by its path. */
export function mayContinue(run: RunSummary) {
  const scopes = boxStatus.state.value.data?.key.scopes;
  return !scopes || scopes.includes("admin") || !!run.workspace_name || !!run.laptop || !hasFolder(run);
}

/** Loaded once for each `identity`. What was loaded for another is never handed out. */
export function useLoaded<T>(identity: string | null, load: (signal: AbortSignal) => Promise<T>) {
  const [tries, setTries] = useState(0);
  const [result, setResult] = useState<Fetched<T> & { for?: string }>({});
  const wanted = `${tries} ${identity}`;
  useEffect(() => {
    if (identity === null) return;
    const leaving = new AbortController();
    const keep = (found: Fetched<T>) => leaving.signal.aborted || setResult({ ...found, for: wanted });
    load(leaving.signal).then(
      (data) => keep({ data }),
      (error) => keep({ error }),
    );
    return () => leaving.abort();
  }, [wanted]);
  const current: Fetched<T> = result.for === wanted ? result : {};
  return { data: current.data, error: current.error, retry: () => setTries(tries + 1) };
}

/** What was last loaded stays on the screen while its successor is on the way. */
export function useLatest<T>(data: T | undefined) {
  const last = useRef(data);
  last.current = data ?? last.current;
  return last.current;
}

/** For a search that follows the keys: a further key comes first, and abandons it. */
export const pauseInTyping = () => new Promise((resolve) => setTimeout(resolve, 250));

export const useGet = <T>(path: string | null, version: string | number = "") =>
  useLoaded(path === null ? null : `${version} ${path}`, (signal) => call<T>("GET", path ?? "", { signal }));
