// What the agent did on the way to its answer.

import type { ComponentChildren } from "preact";
import type { ToolCall } from "../api/schema";
import type { Step } from "../api/types";
import { Arguments } from "../review/approval";
import { Code } from "../ui/code";
import { Fold } from "../ui/controls";
import { Markdown } from "../ui/markdown";
import { plain, sentence } from "../ui/words";

const VERBS: Record<string, string> = {
  shell: "Run",
  read_file: "Read",
  write_file: "Write",
  edit_file: "Edit",
  grep: "Search for",
  move: "Move",
  search_docs: "Look up",
  read_doc: "Read",
  query_table: "Query",
  query_docs: "Query",
  ask_each: "Read each of",
  move_each: "Move each file in",
  agenda: "Look at the calendar from",
  inspect_box: "Look at the box's",
  run_action: "Carry out",
  http_request: "Call",
};
const OUTCOMES: Record<string, string> = { error: "failed", denied: "refused", unknown: "outcome unknown" };

export function CallLine({ call }: { call: ToolCall }) {
  const { path, command, source } = call.arguments;
  const subject = command ?? path ?? source ?? Object.values(call.arguments).find((value) => typeof value === "string");
  return (
    <span class="clip">
      {VERBS[call.name] ?? sentence(plain(call.name).replaceAll("_", " "))}{" "}
      {subject !== undefined && <code>{plain(String(subject).slice(0, 200))}</code>}
    </span>
  );
}

function folded(summary: ComponentChildren, text: string) {
  return (
    <Fold summary={summary}>
      <Code text={text} />
    </Fold>
  );
}

export function stepView(step: Step): ComponentChildren {
  switch (step.type) {
    case "replied":
      return step.message.calls.length > 0 && step.message.content.trim() && <Markdown text={step.message.content} />;
    case "tool_finished": {
      if (step.aside && !["read_file", "search_docs"].includes(step.call.name)) return null;
      const outcome = step.outcome !== "ok" && <span class="bad-text">{OUTCOMES[step.outcome] ?? step.outcome}</span>;
      return (
        <Fold summary={[<CallLine key="call" call={step.call} />, outcome]}>
          <div class="stack tight">
            <Arguments call={step.call} />
            <span class="faint">Result</span>
            <Code text={step.output} />
          </div>
        </Fold>
      );
    }
    case "nudged":
      return folded("Its reply was turned back", step.text);
    case "checked":
      return folded(
        `The check ${step.result.passed ? "passed" : "failed"}`,
        `$ ${step.result.command}\n${step.result.output}`,
      );
    case "verified":
      return <p>Verifier: {plain([step.result.verdict.replaceAll("_", " "), ...step.result.problems].join(". "))}</p>;
    case "approval_answered":
      return <p>{`${step.allowed ? "Approved" : "Refused"} on ${step.key}${step.reason ? `: ${step.reason}` : ""}`}</p>;
    case "delegated":
      return <a href={`#chat/${step.run}`}>Handed to {plain(step.name)}</a>;
    case "routed":
      return <p>{`Went to ${step.choice.model}: ${step.choice.reason}`}</p>;
    case "abandoned":
      return <p>Started again: {plain(step.reason)}</p>;
    case "trimmed":
      return <p>Older messages were cut to make room</p>;
    case "resumed":
      return <p>Went on: {step.cause}</p>;
    case "rewound":
      return <p>Rewound to step {step.step}</p>;
    default:
      return null;
  }
}
