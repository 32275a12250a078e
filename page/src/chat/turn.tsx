// One message, and all that came of it.

import { type Signal, useComputed } from "@preact/signals";
import { Copy, Pencil, RefreshCw } from "lucide-preact";
import { useEffect, useState } from "preact/hooks";
import type { Asked } from "../api/schema";
import { answerOf, breakOf, cutOff, type Reply, type Turn } from "../state/conversation";
import { draftFor } from "../state/drafts";
import { link } from "../state/store";
import { Answer, AnswerText, RunFailure } from "../ui/answer";
import { Button, copy, Fold, Form, Notice } from "../ui/controls";
import { Markdown } from "../ui/markdown";
import { counted, duration, plain, sentence, when } from "../ui/words";
import { SentFile } from "./sent-file";
import { CallLine, stepView } from "./steps";

export type Replace = (asked: Asked, task: string) => Promise<unknown>;

const focus = (element: HTMLElement | null) => element?.focus();

function Said({ run, asked, replace }: { run: string; asked: Asked; replace?: Replace }) {
  const draft = draftFor(run);
  const edited = useComputed(() => {
    const { edit } = draft.saved.value;
    return edit?.of === asked.seq ? edit.text : null;
  }).value;
  const setEdited = (text: string | null) =>
    draft.change({ edit: text === null ? undefined : { of: asked.seq, text } });
  if (edited !== null && replace) {
    return (
      <Form class="card" onSubmit={() => replace(asked, edited)}>
        <textarea
          ref={focus}
          aria-label="Edited message"
          rows={3}
          required={!asked.files.length}
          value={edited}
          onInput={(event) => setEdited(event.currentTarget.value)}
        />
        <p class="faint">This takes the place of the message, and of all that followed it.</p>
        <div class="actions end">
          <Button onPress={() => setEdited(null)}>Cancel</Button>
          <button type="submit" class="button main">
            Send again
          </button>
        </div>
      </Form>
    );
  }
  return (
    <div class="said">
      {replace && <Button icon={Pencil} kind="quiet" label="Edit the message" onPress={() => setEdited(asked.task)} />}
      <div class="bubble" title={when(asked.at)}>
        {asked.task && <p dir="auto">{asked.task}</p>}
        {asked.files.map((name) => (
          <SentFile key={name} run={run} message={asked.seq} name={name} />
        ))}
      </div>
    </div>
  );
}

function Reasoning({ text, live }: { text: string; live?: boolean }) {
  if (!text.trim()) return null;
  return (
    <Fold class="reasoning" summary={live ? "Thinking…" : "Its reasoning"}>
      <Markdown text={text} />
    </Fold>
  );
}

const NOTICEABLE_SECONDS = 10;

function Elapsed({ since }: { since: number }) {
  const [now, setNow] = useState(Date.now());
  useEffect(() => {
    const timer = setInterval(() => setNow(Date.now()), 1000);
    return () => clearInterval(timer);
  }, []);
  const seconds = now / 1000 - since;
  return seconds < NOTICEABLE_SECONDS ? null : <span class="elapsed">{duration(seconds)}</span>;
}

/** How far a step over many files or items has come. */
function Progress({ turn }: { turn: Turn }) {
  const last = turn.steps.findLast((step) => step.type === "tool_finished" || (step.type === "noted" && step.progress));
  if (last?.type !== "noted" || !last.progress) return null;
  const { done, total } = last.progress;
  return (
    <label class="stack tight faint">
      {`${done.toLocaleString()} of ${total.toLocaleString()} done`}
      <progress value={done} max={total} />
    </label>
  );
}

/** The only part that is drawn again as each word comes. */
function Writing({ turn, reply, thought }: { turn: Turn; reply: Signal<Reply>; thought: string[] }) {
  const { text, reasoning } = reply.value;
  const last = turn.steps.findLast((step) => !["noted", "consulted"].includes(step.type));
  const began = turn.steps.findLast((step) => ["resumed", "approval_answered"].includes(step.type)) ?? turn.asked;
  return (
    <>
      <Reasoning text={[...thought, reasoning].join("\n\n")} live={reasoning !== "" && !text} />
      <AnswerText text={text || (answerOf(turn)?.text ?? "")} />
      <p class={`working ${link.value}`}>
        {link.value === "lost" ? (
          "Waiting for the box"
        ) : last?.type === "tool_started" ? (
          <CallLine call={last.call} />
        ) : (
          "Working"
        )}
        {link.value !== "lost" && <Elapsed since={began.at} />}
      </p>
      <Progress turn={turn} />
    </>
  );
}

/** What was really done, in the program's words and not the model's. */
function Account({ turn: { asked, steps } }: { turn: Turn }) {
  const lines = steps.flatMap((step) => {
    const line = step.type === "files" ? step.account : step.type === "tool_finished" && step.acted;
    return line ? [{ seq: step.seq, at: step.at, line }] : [];
  });
  const untouched = steps.some((step) => step.type === "answered") && !steps.some((step) => step.type === "files");
  return (
    <>
      {untouched && !asked.settings.ask && <p class="faint">No file was changed.</p>}
      {lines.map(({ seq, at, line }) => (
        <p key={seq} class="faint reason" title={when(at)}>
          {plain(line)}
        </p>
      ))}
    </>
  );
}

interface Props {
  run: string;
  turn: Turn;
  /** Given while this turn is worked on. */
  reply?: Signal<Reply>;
  replace?: Replace;
  isLast: boolean;
}

export function TurnView({ run, turn, reply, replace, isLast }: Props) {
  const { asked, steps } = turn;
  const lines = steps.map((step) => [step.seq, stepView(step)] as const).filter(([, view]) => view);
  const thought = steps.flatMap((step) => (step.type === "replied" && step.message.reasoning) || []);
  const answered = steps.findLast((step) => step.type === "answered");
  const answer = answerOf(turn);
  const broken = breakOf(turn);
  return (
    <article class="turn">
      <Said run={run} asked={asked} replace={replace} />
      {lines.length > 0 && (
        <Fold
          open={!!reply}
          summary={counted(lines.length, "step") + (answered ? ` in ${duration(answered.at - asked.at)}` : "")}
        >
          <ol class="steps">
            {lines.map(([seq, view]) => (
              <li key={seq}>{view}</li>
            ))}
          </ol>
        </Fold>
      )}
      {steps.map(
        (step) =>
          step.type === "noted" &&
          !step.progress && (
            <Notice key={step.seq} tone="quiet">
              {sentence(plain(step.text))}
            </Notice>
          ),
      )}
      {cutOff(turn).map((step) => (
        <div key={step.seq} class="cut-off">
          <Markdown text={step.unfinished} />
          <p class="faint">It was cut off here, and began again.</p>
        </div>
      ))}
      {reply ? (
        <Writing turn={turn} reply={reply} thought={thought} />
      ) : (
        <>
          <Reasoning text={thought.join("\n\n")} />
          {answer && <Answer {...answer} />}
          {broken?.status === "cancelled" && <p class="faint">Stopped.</p>}
          {broken?.status === "failed" && <RunFailure code={broken.code} reason={broken.reason} />}
          <Account turn={turn} />
          {(answer || broken) && (
            <div class="turn-tools">
              {answer && <Button icon={Copy} kind="quiet" label="Copy the answer" onPress={() => copy(answer.text)} />}
              {isLast && replace && (
                <Button icon={RefreshCw} kind="quiet" label="Try again" onPress={() => replace(asked, asked.task)} />
              )}
            </div>
          )}
        </>
      )}
    </article>
  );
}
