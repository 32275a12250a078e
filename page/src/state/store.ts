// All that the page knows of runs. Only the stream and the history's pages write here, and every view derives from it.

import { batch, computed, type Signal, signal } from "@preact/signals";
import type { Labelled, News, Roster, RunSummary } from "../api/schema";
import { shortTitle } from "../ui/words";
import { type Conversation, NO_CONVERSATION, NO_REPLY, type Reply, withDraft, withNews } from "./conversation";

const MOST_KEPT_CONVERSATIONS = 20;

export const link = signal<"connecting" | "live" | "lost">("connecting");

/** Grows whenever a run comes to rest or the stream is back, since anything else on the box may then have changed. */
export const revision = signal(0);

export const summaries = signal(new Map<string, RunSummary>());
export const byActivity = computed(() => [...summaries.value.values()].sort((a, b) => b.updated - a.updated));
/** A run that failed or was stopped may have left changes, and they wait too. */
export const waits = ({ status, unsettled }: RunSummary) =>
  status === "waiting" || (unsettled > 0 && (status === "failed" || status === "cancelled"));
export const waiting = computed(() => byActivity.value.filter(waits));

export function takeSummaries(runs: RunSummary[]) {
  const known = summaries.peek();
  const newer = runs.filter((run) => run.updated > (known.get(run.id)?.updated ?? 0));
  if (newer.length) summaries.value = new Map([...known, ...newer.map((run) => [run.id, run] as const)]);
  return newer;
}

/** The titles and pins that people have given. */
export const labels = signal(new Map<string, Labelled>());
export const isPinned = (run: RunSummary) => labels.value.get(run.id)?.pinned ?? false;
export const title = (run: RunSummary) => shortTitle(run, labels.value.get(run.id)?.title);

export function takeRoster({ labelled, ids }: Roster) {
  batch(() => {
    labels.value = new Map(labelled.map((each) => [each.run.id, each]));
    takeSummaries(labelled.map((each) => each.run));
    if (!ids) return;
    const there = new Set(ids);
    summaries.value = new Map([...summaries.peek()].filter(([id]) => there.has(id)));
    revision.value++;
  });
}

export interface OpenConversation {
  state: Signal<Conversation>;
  reply: Signal<Reply>;
  missing: Signal<boolean>;
}

const conversations = new Map<string, OpenConversation>();

export function conversation(id: string) {
  const found = conversations.get(id) ?? {
    state: signal(NO_CONVERSATION),
    reply: signal(NO_REPLY),
    missing: signal(false),
  };
  conversations.delete(id);
  conversations.set(id, found);
  for (const old of [...conversations.keys()].slice(0, -MOST_KEPT_CONVERSATIONS)) conversations.delete(old);
  return found;
}

export function takeNews({ state, reply }: OpenConversation, news: News) {
  batch(() => {
    state.value = withNews(state.peek(), news);
    reply.value = withDraft(reply.peek(), news.draft);
  });
}
