// Every run that waits. A card keeps its place once it is settled, so that no other slides under the finger.

import { CircleCheck } from "lucide-preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { runUrl } from "../api/http";
import type { Run, RunSummary } from "../api/schema";
import { Decision } from "../review/decision";
import { holdAfterShift } from "../review/hold";
import { useGet } from "../state/fetched";
import { link, summaries, title, waiting, waits } from "../state/store";
import { Answer, RunFailure } from "../ui/answer";
import { Empty, Failure, Loading, RunBadge } from "../ui/controls";
import { Screen } from "../ui/screen";
import { joined, when } from "../ui/words";

const MOST_OPEN = 8;
const MOST_KEPT_HEIGHT = 420;

function Waiting({ summary }: { summary: RunSummary }) {
  const { data: run, error, retry } = useGet<Run>(runUrl(summary.id), summary.updated);
  if (error) return <Failure error={error} retry={retry} />;
  if (!run) return <Loading />;
  return (
    <>
      {run.status === "failed" && <RunFailure code={run.reason_code} reason={run.reason} />}
      <Answer text={run.answer} sources={run.sources} />
      <Decision run={run} waitingOnly />
    </>
  );
}

function Card({ run, open }: { run: RunSummary; open: boolean }) {
  const element = useRef<HTMLElement>(null);
  const height = useRef(0);
  // Read as the change is drawn, while the element still has its old size.
  if (element.current) height.current = Math.min(element.current.offsetHeight, MOST_KEPT_HEIGHT);
  const settled = !waits(run);
  return (
    <article class="waiting stack" ref={element} style={{ minHeight: settled ? `${height.current}px` : undefined }}>
      <a class="row" href={`#chat/${run.id}`}>
        <span class="grow">
          <strong class="clip">{title(run)}</strong>
          <span class="faint clip">{joined(run.person, run.scheduled && "Task", when(run.updated))}</span>
        </span>
        <RunBadge run={run} />
      </a>
      {open && !settled && <Waiting summary={run} />}
      {settled && height.current > 150 && <p class="settled">This no longer waits for you.</p>}
    </article>
  );
}

export function Inbox() {
  const list = useRef<HTMLDivElement>(null);
  const order = useRef(new Set<string>()).current;
  for (const run of waiting.value) order.add(run.id);
  useLayoutEffect(() => {
    const observer = new ResizeObserver(holdAfterShift);
    if (list.current) observer.observe(list.current);
    return () => observer.disconnect();
  }, []);
  const runs = [...order].flatMap((id) => summaries.value.get(id) ?? []);
  const open = runs.filter(waits).slice(0, MOST_OPEN);
  const count = waiting.value.length;
  const known = link.value === "live";
  const subtitle = count ? `${count.toLocaleString()} waiting for you` : known ? "All settled" : "Not known yet";
  return (
    <Screen name="inbox" title="Inbox" subtitle={subtitle}>
      <div ref={list} class="stack">
        {runs.map((run) => (
          <Card key={run.id} run={run} open={open.includes(run)} />
        ))}
      </div>
      {!runs.length && known && (
        <Empty icon={CircleCheck} title="Nothing waits for you">
          Changes to review, and steps that need a yes, appear here.
        </Empty>
      )}
    </Screen>
  );
}
