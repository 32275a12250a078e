// Whatever a run at rest needs from a person.

import { Play } from "lucide-preact";
import { post, runUrl } from "../api/http";
import type { Run } from "../api/types";
import { mayContinue } from "../state/fetched";
import { Code } from "../ui/code";
import { Button, Fold, Notice } from "../ui/controls";
import { plain, sentence } from "../ui/words";
import { Approval } from "./approval";
import { Applied, Staged, stageVersion } from "./changes";
import { decide, held } from "./hold";

export function Evidence({ run }: { run: Run }) {
  const { check, verification } = run.evidence;
  const outcome = (
    <span class={check?.passed ? "good-text" : "bad-text"}>The check {check?.passed ? "passed" : "failed"}</span>
  );
  return (
    <>
      {check && (
        <Fold summary={outcome}>
          <Code text={`$ ${check.command}\n${check.output}`} />
        </Fold>
      )}
      {verification && (
        <Notice tone={verification.problems.length ? "warn" : "quiet"}>
          The verifier says: {verification.verdict.replaceAll("_", " ")}. {plain(verification.problems.join(" "))}
        </Notice>
      )}
    </>
  );
}

export function Decision({ run }: { run: Run }) {
  if (run.parent || run.status === "running") return null;
  if (run.question) return <Approval key={run.question.id} run={run} question={run.question} />;
  if (run.reason_code === "laptop") {
    return (
      <Notice tone="quiet">
        It waits for {run.laptop?.key} to carry this out, which its next <code>appliance runs list</code> does.
      </Notice>
    );
  }
  const setAside = !run.staged.length && (run.undone || run.reason_code === "discarded");
  const resumable = mayContinue(run) && !setAside && run.answer === null && run.status !== "done";
  const act = (action: string) => () => decide(() => post(runUrl(run.id, action)));
  return (
    <>
      <Evidence run={run} />
      {run.reason_code === "rewound" && <Notice tone="quiet">{sentence(run.reason ?? "")}</Notice>}
      {run.reason_code === "conflict" && run.laptop && <Notice tone="warn">{sentence(plain(run.reason ?? ""))}</Notice>}
      {resumable && (
        <div class="actions">
          <Button icon={Play} disabled={held.value} onPress={act("/resume")}>
            Resume
          </Button>
        </div>
      )}
      <Applied key={`applied ${stageVersion(run)}`} run={run} />
      {run.staged.length > 0 && <Staged key={stageVersion(run)} run={run} />}
      {setAside && (
        <section class="card">
          <header>
            <h2 class="grow">The changes were {run.undone ? "undone" : "discarded"}.</h2>
            <Button disabled={held.value} onPress={act("/restore")}>
              Review again
            </Button>
          </header>
        </section>
      )}
    </>
  );
}
