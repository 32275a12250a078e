// The tasks, what each last did, and the messages that the box has sent.

import { Bell, CalendarClock, FileText, FolderInput, Pause, Play, Trash2 } from "lucide-preact";
import { call, post } from "../api/http";
import { watched } from "../state/fetched";
import { summaries } from "../state/store";
import { Badge, Button, Empty, Failure, Fold, Loading, Notice, RunBadge } from "../ui/controls";
import { confirmed, showDialog } from "../ui/dialog";
import { Screen } from "../ui/screen";
import { tell } from "../ui/toast";
import { type ChatMode, counted, joined, MODES, plain, sentence, type Tone, when } from "../ui/words";
import { Report } from "./report";

interface Result {
  outcome: string;
  started: number;
  run: string | null;
  reason: string | null;
  verdict: string | null;
}

interface Task {
  name: string;
  prompt: string | null;
  workspace: string | null;
  mode: ChatMode | null;
  person: string | null;
  on_calendar: string | null;
  on_change: string[];
  reminder: boolean;
  paused: boolean;
  next: number | null;
  installed: boolean;
  last: Result | null;
  failures: number;
  missed: number | null;
  problem: string | null;
  undelivered: string | null;
}

interface Message {
  id: string;
  created: number;
  title: string;
  body: string;
}

const tasks = watched<{ tasks: Task[] }>("/v1/tasks?detail=true", 10);
const messages = watched<{ notifications: Message[] }>("/v1/notifications?limit=20", 10);
const TONES: Record<string, Tone> = {
  passed: "good",
  reminded: "good",
  failed: "bad",
  waiting: "warn",
  running: "busy",
};

function Standing({ task: { last, paused } }: { task: Task }) {
  const run = last?.run ? summaries.value.get(last.run) : undefined;
  if (paused && run?.status !== "running") return <Badge tone="quiet">Paused</Badge>;
  if (run) return <RunBadge run={run} />;
  return <Badge tone={TONES[last?.outcome ?? ""] ?? "quiet"}>{sentence(last?.outcome ?? "never run")}</Badge>;
}

function Problems({ task }: { task: Task }) {
  const failed = task.last?.outcome === "failed" && (task.last.reason ?? "it failed");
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

  const next = !paused && task.next ? `Next ${when(task.next)}` : task.on_calendar;
  return (
    <section class="card" aria-label={name}>
      <header>
        <Icon size={20} />
        <div class="grow">
          <h2>{name}</h2>
          <p class="faint">{joined(next, on_change.length && `When ${plain(on_change.join(", "))} changes`)}</p>
        </div>
        <Standing task={task} />
      </header>
      {task.prompt && (
        <Fold class="prompt" summary={<span class="clip">{plain(task.prompt.slice(0, 200))}</span>}>
          <p class="document quoted">{plain(task.prompt)}</p>
          <p class="faint">
            {joined(
              task.on_calendar,
              task.workspace,
              !task.reminder && task.mode && MODES[task.mode].name,
              task.person,
            )}
          </p>
        </Fold>
      )}
      <Problems task={task} />
      {last && <p class="faint">{joined(`Last run ${when(last.started)}`, last.verdict)}</p>}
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
