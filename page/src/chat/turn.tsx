// One message, and all that came of it.

import type { Signal } from "@preact/signals";
import { Copy, Pencil, RefreshCw } from "lucide-preact";
import { useState } from "preact/hooks";
import type { Asked } from "../api/types";
import { answerOf, breakOf, type Reply, type Turn } from "../state/conversation";
import { link } from "../state/store";
import { Button, copy, Fold, Form, Notice } from "../ui/controls";
import { Sources } from "../ui/document";
import { Markdown, readable } from "../ui/markdown";
import { counted, duration, plain, sentence, when } from "../ui/words";
import { SentFile } from "./sent-file";
import { CallLine, stepView } from "./steps";

export type Replace = (asked: Asked, task: string) => Promise<unknown>;

const focus = (element: HTMLElement | null) => element?.focus();

function Said({ run, asked, replace }: { run: string; asked: Asked; replace?: Replace }) {
  const [edited, setEdited] = useState<string | null>(null);
  if (edited !== null && replace) {
    return (
      <Form class="card" onSubmit={() => replace(asked, edited)}>
        <textarea
          ref={focus}
          aria-label="Edited message"
          rows={3}
          required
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
        <p dir="auto">{asked.task}</p>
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

/** The only part that is drawn again as each word comes. */
function Writing({ turn, reply, thought }: { turn: Turn; reply: Signal<Reply>; thought: string[] }) {
  const { text, reasoning } = reply.value;
  const last = turn.steps.at(-1);
  return (
    <>
      <Reasoning text={[...thought, reasoning].join("\n\n")} live={reasoning !== "" && !text} />
      <Markdown text={text || (answerOf(turn)?.text ?? "")} />
      <p class={`working ${link.value}`}>
        {link.value === "lost" ? (
          "Waiting for the box"
        ) : last?.type === "tool_started" ? (
          <CallLine call={last.call} />
        ) : (
          "Working"
        )}
      </p>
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
          step.type === "noted" && (
            <Notice key={step.seq} tone="quiet">
              {sentence(plain(step.text))}
            </Notice>
          ),
      )}
      {reply ? (
        <Writing turn={turn} reply={reply} thought={thought} />
      ) : (
        <>
          <Reasoning text={thought.join("\n\n")} />
          {answer && <Markdown text={readable(answer.text)} sources={answer.sources} />}
          {answer && answer.sources.length > 0 && <Sources sources={answer.sources} />}
          {broken?.status === "cancelled" && <p class="faint">Stopped.</p>}
          {broken?.status === "failed" && <Notice tone="bad">It failed: {plain(broken.reason ?? "")}</Notice>}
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
