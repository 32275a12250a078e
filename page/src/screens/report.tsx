// A task's run, read as a report: its answer, and the files that it wrote.

import { ChevronLeft } from "lucide-preact";
import { runUrl } from "../api/http";
import type { Run } from "../api/types";
import { Evidence } from "../review/decision";
import { Preview, previewKind } from "../review/preview";
import { useGet } from "../state/fetched";
import { summaries } from "../state/store";
import { Failure, Loading, Notice, RunBadge } from "../ui/controls";
import { Sources } from "../ui/document";
import { Markdown, readable } from "../ui/markdown";
import { Screen } from "../ui/screen";
import { plain, title, when } from "../ui/words";

const MOST_REPORT_FILES = 6;

export function Report({ id }: { id: string }) {
  const { data: run, error, retry } = useGet<Run>(runUrl(id), summaries.value.get(id)?.updated);
  const files = (run?.changes ?? []).filter(
    ({ path, kind, moved_from }) => kind !== "deleted" && !moved_from && !path.startsWith("/") && previewKind(path),
  );
  const back = (
    <a class="button quiet icon" href="#tasks" aria-label="All tasks">
      <ChevronLeft size={22} />
    </a>
  );
  return (
    <Screen
      name={`report ${id}`}
      title={run ? title(run) : "Report"}
      subtitle={run && when(run.created)}
      before={back}
      actions={run && <RunBadge run={run} />}
    >
      {error && <Failure error={error} retry={retry} />}
      {!run && !error && <Loading />}
      {run && (
        <>
          {run.status === "failed" && <Notice tone="bad">It failed: {plain(run.reason ?? "")}</Notice>}
          {run.status === "running" && <p class="working live">Working</p>}
          {run.answer && <Markdown text={readable(run.answer)} sources={run.sources} />}
          {run.sources.length > 0 && <Sources sources={run.sources} />}
          {files.slice(0, MOST_REPORT_FILES).map(({ path }) => (
            <figure key={path} class="card">
              <figcaption class="faint">{plain(path)}</figcaption>
              <Preview run={run} path={path} />
            </figure>
          ))}
          <Evidence run={run} />
          <div class="actions">
            <a class={`button ${run.status === "waiting" ? "main" : ""}`} href={`#chat/${id}`}>
              {run.status === "waiting" ? "It waits for you" : "See how it was made"}
            </a>
          </div>
        </>
      )}
    </Screen>
  );
}
