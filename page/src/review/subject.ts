// Which of a run's changes are being looked at, and which of them are ticked.

import type { Signal } from "@preact/signals";
import { useMemo } from "preact/hooks";
import { runUrl, url } from "../api/http";
import type { Item, PageReview, Run, Summary } from "../api/schema";
import { useGet } from "../state/fetched";
import { kept } from "../state/session";

export interface Subject {
  run: Run;
  /** A number is a set that was put aside, or a candidate's snapshot. */
  of: "staged" | "applied" | number;
}

export const subjectUrl = ({ run, of }: Subject, route: string, query: Parameters<typeof url>[1] = {}) =>
  url(runUrl(run.id, route), { of, ...query });

export const useReview = (subject: Subject) => useGet<PageReview>(subjectUrl(subject, "/review"));

/** Any other path is a fact for the memory, or a task. */
export const inFolder = ({ path }: { path: string }) => !path.startsWith("/");

export const NO_ITEMS: Item[] = [];
export const total = ({ counts }: Summary) =>
  Object.values(counts).reduce((sum: number, count) => sum + (count ?? 0), 0);

const leftOut = new Map<string, Signal<string[]>>();

/** An unticked path stays so across reloads, partial applies and further turns, until all is settled. */
export function leftOutOf({ run, of }: Subject) {
  const name = `left out ${run.id} ${of}`;
  const paths = leftOut.get(name) ?? kept<string[]>(name, []);
  leftOut.set(name, paths);
  return paths;
}

export interface Selection {
  chosen: Set<Item>;
  /** Those in conflict, and all that must go with them. */
  blocked: Set<Item>;
  /** Whether to show the ticks. A lone change needs one only if it was unticked while there were more. */
  offered: boolean;
  /** Ticks or unticks these, and all that must go with them. */
  set(items: Item[], ticked: boolean): void;
}

function withGroups(some: Item[], all: Item[]) {
  const groups = new Set(some.map((item) => item.group));
  return new Set([...some, ...all.filter((item) => item.group !== null && groups.has(item.group))]);
}

export function useSelection(subject: Subject, items: Item[]): Selection {
  const stored = leftOutOf(subject);
  const paths = stored.value;
  return useMemo(() => {
    const named = new Set(paths);
    const blocked = withGroups(
      items.filter((item) => item.conflict),
      items,
    );
    const unticked = withGroups(
      items.filter((item) => named.has(item.path)),
      items,
    );
    function set(some: Item[], ticked: boolean) {
      const next = new Set(stored.peek());
      for (const { path } of withGroups(some, items)) ticked ? next.delete(path) : next.add(path);
      stored.value = [...next];
    }
    const chosen = new Set(items.filter((item) => !blocked.has(item) && !unticked.has(item)));
    return { chosen, blocked, offered: items.length > 1 || unticked.size > 0, set };
  }, [stored, paths, items]);
}
