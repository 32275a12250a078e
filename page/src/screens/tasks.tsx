// The tasks, what each last did, and the messages that the box has sent.

import { Bell, CalendarClock, FileText, FolderInput, Pause, Play, Trash2, X } from "lucide-preact";
import { call, post, runUrl } from "../api/http";
import type { Notification, TaskResult as Result, Run, TaskStatus as Task } from "../api/schema";
import { useGet, watched } from "../state/fetched";
import { summaries } from "../state/store";
import { Badge, Button, Empty, Failure, Fold, Loading, Notice, RunBadge } from "../ui/controls";
import { confirmed, showDialog } from "../ui/dialog";
import { Screen } from "../ui/screen";
import { tell } from "../ui/toast";
import {
  type ChatMode,
  counted,
  failureWords,
  joined,
  MODES,
  plain,
  sentence,
  type Tone,
  when,
  withoutCode,
} from "../ui/words";
import { Report } from "./report";

const tasks = watched<{ tasks: Task[] }>("/v1/tasks", 10);
const messages = watched<{ notifications: Notification[] }>("/v1/notifications?limit=20", 10);
const OWED = {
  new: "Just arrived",
  running: "Being worked on",
  waiting: "Waits for your yes",
  failed: "Failed, and will be tried again",
  declined: "Declined. It goes with the next run.",
  set_aside: "Set aside. Run now tries it again.",
};
const OUTCOMES: Record<string, string> = {
  passed: "Done",
  unchecked: "Done",
  skipped: "Nothing to do",
  cancelled: "Stopped",
  running: "Working",
  waiting: "To review",
};
const TONES: Record<string, Tone> = {
  passed: "good",
  unchecked: "good",
  reminded: "good",
  failed: "bad",
  waiting: "warn",
  running: "busy",
};

function Standing({ task: { last, paused } }: { task: Task }) {
  const run = last?.run ? summaries.value.get(last.run) : undefined;
  if (paused && run?.status !== "running") return <Badge tone="quiet">Paused</Badge>;
  if (run) return <RunBadge run={run} />;
  return (
    <Badge tone={TONES[last?.outcome ?? ""] ?? "quiet"}>
      {OUTCOMES[last?.outcome ?? ""] ?? sentence(last?.outcome ?? "never run")}
    </Badge>
  );
}

function Problems({ task }: { task: Task }) {
  const last = task.last?.outcome === "failed" ? task.last : null;
  const { data: run, error } = useGet<Run>(last?.run ? runUrl(last.run) : null);
  const code = run?.reason_code ?? null;
  const failed =
    last && (run || error || !last.run) && (failureWords(code) ?? withoutCode(last.reason ?? "it failed", code));
  const problems = [
    task.problem,
    task.missed && `It should have run on ${when(task.missed)}.`,
    failed && joined(task.failures > 1 && `${counted(task.failures, "failure")} in a row`, failed),
    task.undelivered,
  ];
  return (
    <>
      {problems.map(
        (problem) =>
          !!problem && (
            <Notice key={problem} tone="bad">
              {sentence(plain(problem))}
            </Notice>
          ),
      )}
      {!task.installed && !task.problem && (
        <Notice tone="warn">
          It has no timer. On the box, run <code>appliance tasks install</code>.
        </Notice>
      )}
    </>
  );
}

/** The files that have arrived, and that no applied run has dealt with. */
function Owed({ task: { owed, owed_count }, path }: { task: Task; path: string }) {
  if (!owed_count) return null;
  async function dismiss(file: string) {
    const action = () => post(`${path}/dismiss`, { paths: [file] }).then(tasks.reload);
    const text = "The file stays where it is, and the task will not deal with it.";
    await confirmed({ title: `Dismiss ${plain(file)}?`, text, yes: "Dismiss", action });
  }
  return (
    <Fold
      summary={`${counted(owed_count, "file")} still to deal with`}
      open={owed.some(({ state }) => state === "set_aside")}
    >
      <ul class="stack tight">
        {owed.map((file) => (
          <li key={file.path} class="line">
            <div class="grow">
              {plain(file.path)}
              <p class={`faint ${file.state === "set_aside" ? "bad-text" : ""}`}>
                {joined(when(file.since), OWED[file.state])}
              </p>
            </div>
            {file.run && (
              <a class="button quiet" href={`#chat/${file.run}`}>
                Open
              </a>
            )}
            <Button icon={X} kind="quiet" label={`Dismiss ${plain(file.path)}`} onPress={() => dismiss(file.path)} />
          </li>
        ))}
        {owed_count > owed.length && <li class="faint">And {(owed_count - owed.length).toLocaleString()} more.</li>}
      </ul>
    </Fold>
  );
}

function TaskCard({ task }: { task: Task }) {
  const { name, last, paused, on_change } = task;
  const path = `/v1/tasks/${encodeURIComponent(name)}`;
  const Icon = task.reminder ? Bell : on_change.length ? FolderInput : CalendarClock;

  async function runNow() {
    const result = await post<Result>(`${path}/run`);
    if (!result.run) tell(sentence(result.reason ?? result.outcome), result.outcome === "failed");
    await Promise.all([tasks.reload(), messages.reload()]);
  }

  async function remove() {
    if (!(await confirmed({ title: `Remove ${name}?`, text: "Its past runs stay in the history.", yes: "Remove" })))
      return;
    const { note } = await call<{ note: string | null }>("DELETE", path);
    await tasks.reload();
    if (note) showDialog({ title: `${name} was removed`, body: note });
  }

  const causes = [task.when && sentence(task.when), on_change.length && `When ${plain(on_change.join(", "))} changes`];
  return (
    <section class="card" aria-label={name}>
      <header>
        <Icon size={20} />
        <div class="grow">
          <h2>{name}</h2>
          <p class="faint">{joined(...causes)}</p>
        </div>
        <Standing task={task} />
      </header>
      {task.prompt && (
        <Fold class="prompt" summary={<span class="clip">{plain(task.prompt.slice(0, 200))}</span>}>
          <p class="document quoted">{plain(task.prompt)}</p>
          <p class="faint">
            {joined(task.workspace, !task.reminder && task.mode && MODES[task.mode as ChatMode].name, task.person)}
          </p>
        </Fold>
      )}
      <Problems task={task} />
      <Owed task={task} path={path} />
      <p class="faint">
        {joined(
          !paused && task.next && `Next ${when(task.next)}`,
          last && `Last run ${when(last.started)}`,
          last?.verdict,
        )}
      </p>
      <div class="actions">
        {last?.run && (
          <a class="button" href={`#tasks/${last.run}`}>
            <FileText size={18} />
            Report
          </a>
        )}
        <Button onPress={runNow}>Run now</Button>
        <div class="turn-tools last">
          <Button
            kind="quiet"
            icon={paused ? Play : Pause}
            label={paused ? "End the pause" : "Pause"}
            onPress={() => post(`${path}/${paused ? "resume" : "pause"}`).then(tasks.reload)}
          />
          <Button kind="quiet" icon={Trash2} label="Remove" onPress={remove} />
        </div>
      </div>
    </section>
  );
}

/** Where no push is set up, this is the only place in which a reminder is seen. */
function Messages() {
  const sent = messages.state.value.data?.notifications ?? [];
  if (!sent.length) return null;
  return (
    <section class="card" aria-label="Messages">
      <h2>Latest messages</h2>
      {sent.map(({ id, created, title, body }) => (
        <div key={id}>
          <strong>{plain(title)}</strong>
          <p class="document">{plain(body)}</p>
          <p class="faint">{when(created)}</p>
        </div>
      ))}
    </section>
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
          Ask for one in a chat, as in “Every Monday at seven, sum up last week's spending.”
        </Empty>
      )}
      <Messages />
    </Screen>
  );
}
