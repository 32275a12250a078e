// A call that waits for a yes, shown whole.

import { ShieldQuestionMark } from "lucide-preact";
import { useLayoutEffect, useState } from "preact/hooks";
import { post, runUrl } from "../api/http";
import type { Question, Run, ToolCall } from "../api/schema";
import { mayApprove } from "../state/fetched";
import { Code } from "../ui/code";
import { Button } from "../ui/controls";
import { ask } from "../ui/dialog";
import { ending, plain, sentence } from "../ui/words";
import { LoadedDiff } from "./diff";
import { Folder } from "./folder";
import { decide, held, holdAfterShift } from "./hold";

const WISHES: Record<string, string> = {
  shell: "run a command",
  write_file: "write a file",
  edit_file: "edit a file",
  move: "move something",
  remember: "remember something",
  propose_task: "propose a task",
  forget: "forget something",
  remove_task: "remove a task",
  run_action: "do something on the box itself",
  inspect_box: "look at the box",
  http_request: "call a service",
};

const DEEDS: Record<string, string> = {
  write_file: "writing",
  edit_file: "editing",
  read_file: "reading",
  move: "moving",
  http_request: "calling",
};

/** A permission rule, which is `tool` or `tool(pattern)`, as a person would say it. */
function ruleWords(rule: string, call: ToolCall) {
  const [, tool = "", pattern] = plain(rule).match(/^(\w+)(?:\((.*)\))?$/s) ?? [];
  if (!tool) return plain(rule);
  const program = pattern?.match(/^([^*]+?)[ :]\*$/)?.[1];
  if (tool === "shell" && program) return `commands that begin with “${program}”`;
  if (tool === "shell")
    return !pattern
      ? "commands"
      : rule === `shell(${call.arguments.command})`
        ? "this very command"
        : `commands like “${pattern}”`;
  const deed = DEEDS[tool] ?? `using ${tool.replaceAll("_", " ")}`;
  return pattern ? `${deed} “${pattern}”` : DEEDS[tool] ? `${deed} anything` : deed;
}

/** A question that a rule raised names that rule, which is also among its grounds. */
function why({ reason, grounds, call }: Question) {
  const rule = grounds.find((ground) => reason.endsWith(` ${ground}`) && !ground.startsWith("hook"));
  if (rule) return `The box is set to ask about ${ruleWords(rule, call)}.`;
  return `Why it asks: ${plain(reason)}.`;
}

/** Every argument, with nothing cut. */
export function Arguments({ call }: { call: ToolCall }) {
  const languages: Record<string, string> = { command: "bash", sql: "sql", content: ending(`${call.arguments.path}`) };
  const given = Object.entries(call.arguments);
  return given.map(([name, value]) => (
    <div key={name} class="argument">
      {given.length > 1 && <span class="faint">{sentence(plain(name).replaceAll("_", " "))}</span>}
      <Code text={typeof value === "string" ? value : JSON.stringify(value, null, 2)} language={languages[name]} />
    </div>
  ));
}

export function Approval({ run, question }: { run: Run; question: Question }) {
  const [always, setAlways] = useState(false);
  useLayoutEffect(holdAfterShift, []);
  const answer = (action: string, more: object) =>
    decide(() => post(runUrl(run.id, action), { question: question.id, ...more }));

  function refuse() {
    const field = { label: "Why, or what to do instead (optional)" };
    const action = (reason: string) => answer("/deny", { reason: reason || null });
    return ask({ title: "Refuse this step", yes: "Refuse", field, action });
  }

  return (
    <section class="card attention" aria-label="Approval">
      <header>
        <ShieldQuestionMark size={20} />
        <div class="grow">
          <h2>May it {WISHES[question.call.name] ?? `use ${plain(question.call.name)}`}?</h2>
          <Folder run={run} />
        </div>
      </header>
      {question.call.name === "write_file" && (
        <div class="changes">
          <LoadedDiff path={runUrl(run.id, "/review/question")} />
        </div>
      )}
      <Arguments call={question.call} />
      <p class="faint">{why(question)}</p>
      {mayApprove.value ? (
        <>
          {question.grounds.length > 0 && (
            <label class="check">
              <input type="checkbox" checked={always} onChange={() => setAlways(!always)} />
              <span>
                Do not ask again in this conversation about{" "}
                {question.grounds.map((ground) => ruleWords(ground, question.call)).join(", and ")}
              </span>
            </label>
          )}
          <div class="actions">
            <Button kind="main" disabled={held.value} onPress={() => answer("/approve", { for_run: always })}>
              Approve
            </Button>
            <Button disabled={held.value} onPress={refuse}>
              Refuse
            </Button>
          </div>
        </>
      ) : (
        <p>This device may not approve. It waits for one that may.</p>
      )}
    </section>
  );
}
