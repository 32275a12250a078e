// A call that waits for a yes, shown whole.

import { ShieldQuestionMark } from "lucide-preact";
import { useLayoutEffect, useState } from "preact/hooks";
import { post, runUrl } from "../api/http";
import type { Call, Question, Run } from "../api/types";
import { mayApprove } from "../state/fetched";
import { Code } from "../ui/code";
import { Button } from "../ui/controls";
import { ask } from "../ui/dialog";
import { ending, plain, sentence } from "../ui/words";
import { Folder } from "./folder";
import { decide, held, holdAfterShift } from "./hold";

const WISHES: Record<string, string> = {
  shell: "run a command",
  write_file: "write a file",
  edit_file: "edit a file",
  move: "move something",
  remember: "remember something",
  propose_task: "propose a task",
  http_request: "call a service",
};

/** Every argument, with nothing cut. */
export function Arguments({ call }: { call: Call }) {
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

  async function refuse() {
    const field = { label: "Why, or what to do instead (optional)" };
    const reason = await ask({ title: "Refuse this step", yes: "Refuse", field });
    if (reason !== null) await answer("/deny", { reason: reason || null });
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
      <Arguments call={question.call} />
      <p class="faint">Why it asks: {plain(question.reason)}</p>
      {mayApprove.value ? (
        <>
          {question.grounds.length > 0 && (
            <label class="check">
              <input type="checkbox" checked={always} onChange={() => setAlways(!always)} />
              <span>
                Do not ask again in this conversation about <code>{plain(question.grounds.join(", "))}</code>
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
