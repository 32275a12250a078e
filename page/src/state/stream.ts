// The one live stream that feeds the store. After a cut it goes on from where it was.

import { effect, signal, untracked } from "@preact/signals";
import { createParser, type EventSourceMessage } from "eventsource-parser";
import { parse, request, url } from "../api/http";
import type { LiveMessages } from "../api/schema";
import { openRunId } from "./route";
import { key, pairing } from "./session";
import { conversation, link, type OpenConversation, revision, takeNews, takeRoster, takeSummaries } from "./store";

/** The daemon sends something every two seconds. */
const SILENCE_MS = 7000;
const RETRY_MS = [200, 1000, 2000];

/** A browser opens only six connections to one box, so a tab that nobody looks at gives its own up. */
export const visible = signal(!document.hidden);

document.addEventListener("visibilitychange", () => {
  visible.value = !document.hidden;
});

let since: number | null = null;
let edition: string | null = null;

function take({ event, data }: EventSourceMessage, open: OpenConversation | null) {
  if (event === "runs") {
    const runs: LiveMessages["runs"] = JSON.parse(data);
    since = runs.reduce((latest, run) => Math.max(latest, run.updated), since ?? 0);
    const rested = takeSummaries(runs).some((run) => run.status !== "running");
    if (rested || link.peek() === "lost") revision.value++;
    link.value = "live";
  } else if (event === "roster") {
    const roster: LiveMessages["roster"] = JSON.parse(data);
    edition = roster.edition;
    takeRoster(roster);
  } else if (event === "conversation" && open) {
    takeNews(open, parse(data));
  } else if (event === "missing" && open) {
    open.missing.value = true;
  }
}

/** Resolves when the stream ends, however it does, and says whether the box was there until then. */
async function listen(run: string | null, leaving: AbortSignal) {
  const open = run ? conversation(run) : null;
  const connection = new AbortController();
  const hangUp = () => connection.abort();
  const parser = createParser({ onEvent: (message) => take(message, open) });
  let heard = false;
  const giveUp = () => {
    heard = false;
    hangUp();
  };
  let timer = setTimeout(giveUp, SILENCE_MS);
  leaving.addEventListener("abort", hangUp);
  try {
    const path = url("/v1/live", { follow: true, since, edition, run, after: open?.state.peek().after });
    const { body } = await request("GET", path, { signal: connection.signal });
    const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
    for (let chunk = await reader?.read(); chunk && !chunk.done && !leaving.aborted; chunk = await reader?.read()) {
      clearTimeout(timer);
      timer = setTimeout(giveUp, SILENCE_MS);
      heard = true;
      parser.feed(chunk.value);
    }
  } catch {
    // Every failure has the same remedy, which is to connect again.
  }
  clearTimeout(timer);
  leaving.removeEventListener("abort", hangUp);
  hangUp();
  return heard;
}

async function keepListening(run: string | null, leaving: AbortSignal) {
  for (let failures = 0; !leaving.aborted; ) {
    failures = (await listen(run, leaving)) ? 0 : failures + 1;
    if (failures && !leaving.aborted) link.value = "lost";
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS[failures] ?? RETRY_MS.at(-1)));
  }
}

export function startStream() {
  effect(() => {
    if (!key.value || pairing.value || !visible.value) return;
    const leaving = new AbortController();
    const run = openRunId.value;
    untracked(() => keepListening(run, leaving.signal));
    return () => leaving.abort();
  });
}
