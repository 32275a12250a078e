// A conversation, as a fold over the stream's messages about it. Pure.

import type { Asked, News, Run } from "../api/schema";
import type { Step } from "../api/types";

export interface Turn {
  asked: Asked;
  steps: Step[];
}

/** What the model has written since the last event. */
export interface Reply {
  text: string;
  reasoning: string;
}

export interface Conversation {
  /** The last event that has arrived. The stream resumes from here. */
  after: number;
  complete: boolean;
  run: Run | null;
  turns: Turn[];
}

export const NO_CONVERSATION: Conversation = { after: 0, complete: false, run: null, turns: [] };
export const NO_REPLY: Reply = { text: "", reasoning: "" };

/** A turn that has not changed stays the same object, and so is not drawn again. */
export function withNews(before: Conversation, news: News): Conversation {
  if (!news.run) return before;
  let turns = [...before.turns];
  for (const event of news.events) {
    if (event.type === "asked") {
      const { replaces } = event;
      if (replaces !== null) turns = turns.filter((turn) => turn.asked.seq < replaces);
      turns.push({ asked: event, steps: [] });
    } else {
      const last = turns.pop();
      if (last) turns.push({ asked: last.asked, steps: [...last.steps, event] });
    }
  }
  return { after: news.after, complete: before.complete || !news.behind, run: news.run, turns };
}

export function withDraft(before: Reply, { adds, text, reasoning }: News["draft"]): Reply {
  return adds ? { text: before.text + text, reasoning: before.reasoning + reasoning } : { text, reasoning };
}

/** The turn's answer or, short of one, the last that the model said before it was checked or stopped. */
export function answerOf({ steps }: Turn) {
  for (const step of steps.toReversed()) {
    if (step.type === "answered") return { text: step.answer, sources: step.sources };
    if (step.type === "status" && step.unfinished) return { text: step.unfinished, sources: [] };
    if (step.type === "replied") return step.message.calls.length ? null : { text: step.message.content, sources: [] };
    if (["nudged", "abandoned", "rewound", "resumed"].includes(step.type)) return null;
  }
  return null;
}

/** What the model had written each time that it was cut off, before the turn went on. */
export function cutOff(turn: Turn) {
  const shown = answerOf(turn)?.text;
  const cuts = turn.steps.flatMap((step) => ("unfinished" in step && step.unfinished ? [step] : []));
  return cuts.filter((step) => step.unfinished !== shown);
}

/** How the turn was broken off, if it was, and was not taken up again. */
export function breakOf({ steps }: Turn) {
  const last = steps.findLast((step) => step.type === "status" || step.type === "resumed");
  const broken = last?.type === "status" && ["failed", "cancelled"].includes(last.status) && last.code !== "discarded";
  return broken ? last : null;
}
