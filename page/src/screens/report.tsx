// A task's run, read as a report: its answer, and the files that it wrote.

import { runUrl } from "../api/http";
import type { Run } from "../api/schema";
import { Evidence } from "../review/decision";
import { Preview, previewKind } from "../review/preview";
import { useGet } from "../state/fetched";
import { summaries, title } from "../state/store";
import { Answer, RunFailure } from "../ui/answer";
import { BackLink, Failure, Loading, RunBadge } from "../ui/controls";
import { Screen } from "../ui/screen";
import { plain, when } from "../ui/words";

const MOST_REPORT_FILES = 6;

export function Report({ id }: { id: string }) {
  const { data: run, error, retry } = useGet<Run>(runUrl(id), summaries.value.get(id)?.updated);
  const staged = new Set(run?.staged.map(({ path }) => path));
  const files = (run?.changes ?? []).filter(
    ({ path, kind, moved_from }) => kind !== "deleted" && !moved_from && !path.startsWith("/") && previewKind(path),
  );
  return (
    <Screen
      name={`report ${id}`}
      title={run ? title(run) : "Report"}
      subtitle={run && when(run.created)}
      before={<BackLink to="#tasks" label="All tasks" />}
      actions={run && <RunBadge run={run} />}
    >
      {error && <Failure error={error} retry={retry} />}
      {!run && !error && <Loading />}
      {run && (
        <>
          {run.status === "failed" && <RunFailure code={run.reason_code} reason={run.reason} />}
          {run.status === "running" && <p class="working live">Working</p>}
          <Answer text={run.answer} sources={run.sources} />
          <p class="faint document">{plain(run.account)}</p>
          {files.slice(0, MOST_REPORT_FILES).map(({ path }) => (
            <figure key={path} class="card">
              <figcaption class="faint">{plain(path)}</figcaption>
              <Preview subject={{ run, of: staged.has(path) ? "staged" : "applied" }} path={path} version="after" />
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
