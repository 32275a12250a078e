// The scheduled tasks, and what each last reported.

import { CalendarClock, ChevronLeft, FileText } from "lucide-preact";
import { runUrl } from "../api/http";
import type { Run } from "../api/types";
import { Evidence } from "../review/decision";
import { Preview, previewKind } from "../review/preview";
import { useGet, watched } from "../state/fetched";
import { summaries } from "../state/store";
import { Badge, Empty, Failure, Loading, Notice, RunBadge } from "../ui/controls";
import { Sources } from "../ui/document";
import { Markdown, readable } from "../ui/markdown";
import { Screen } from "../ui/screen";
import { counted, joined, plain, sentence, type Tone, title, when } from "../ui/words";

const MOST_REPORT_FILES = 6;

interface Task {
  name: string;
  on_calendar: string | null;
  next: number | null;
  installed: boolean;
  last: { outcome: string; started: number; run: string | null; reason: string | null; verdict: string | null } | null;
  failures: number;
  missed: number | null;
  problem: string | null;
}

const tasks = watched<{ tasks: Task[] }>("/v1/tasks", 10);
const TONES: Record<string, Tone> = { passed: "good", failed: "bad", waiting: "warn", running: "busy" };

function TaskCard({ task }: { task: Task }) {
  const { name, last } = task;
  const run = last?.run ? summaries.value.get(last.run) : undefined;
  return (
    <section class="card" aria-label={name}>
      <header>
        <CalendarClock size={20} />
        <div class="grow">
          <h2>{name}</h2>
          <p class="faint">{joined(task.on_calendar, task.next && `next ${when(task.next)}`)}</p>
        </div>
        {run ? (
          <RunBadge run={run} />
        ) : (
          <Badge tone={TONES[last?.outcome ?? ""] ?? "quiet"}>{sentence(last?.outcome ?? "never run")}</Badge>
        )}
      </header>
      {task.problem && <Notice tone="bad">{sentence(task.problem)}</Notice>}
      {task.missed && <Notice tone="bad">It should have run on {when(task.missed)}.</Notice>}
      {last?.outcome === "failed" && (
        <Notice tone="bad">
          {joined(
            task.failures > 1 && `${counted(task.failures, "failure")} in a row`,
            sentence(plain(last.reason ?? "")),
          )}
        </Notice>
      )}
      {!task.installed && !task.problem && (
        <Notice tone="warn">
          It has no timer. On the box, run <code>appliance tasks install</code>.
        </Notice>
      )}
      {last && <p class="faint">{joined(`Last run ${when(last.started)}`, last.verdict)}</p>}
      <div class="actions">
        {last?.run && (
          <a class="button" href={`#tasks/${last.run}`}>
            <FileText size={18} />
            Report
          </a>
        )}
      </div>
    </section>
  );
}

function Report({ id }: { id: string }) {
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

export function Tasks({ parts: [report] }: { parts: string[] }) {
  if (report) return <Report id={report} />;
  const { data, error } = tasks.state.value;
  return (
    <Screen name="tasks" title="Tasks">
      {!data && (error ? <Failure error={error} retry={tasks.reload} /> : <Loading />)}
      {data?.tasks.map((task) => (
        <TaskCard key={task.name} task={task} />
      ))}
      {data?.tasks.length === 0 && (
        <Empty icon={CalendarClock} title="No tasks yet">
          On the box, run <code>appliance tasks add</code>.
        </Empty>
      )}
    </Screen>
  );
}
