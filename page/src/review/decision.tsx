// Whatever a run at rest needs from a person.

import { Play } from "lucide-preact";
import { post, runUrl } from "../api/http";
import type { Run } from "../api/schema";
import { mayContinue } from "../state/fetched";
import { Code } from "../ui/code";
import { Button, Fold, Notice } from "../ui/controls";
import { plain, withoutCode } from "../ui/words";
import { Applied, SetAside } from "./applied";
import { Approval } from "./approval";
import { Candidates } from "./candidates";
import { decide, held } from "./hold";
import { Staged } from "./staged";
import { total } from "./subject";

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

export function Decision({ run, waitingOnly }: { run: Run; waitingOnly?: boolean }) {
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
  const version = `${run.id} ${run.updated}`;
  const act = (action: string) => () => decide(() => post(runUrl(run.id, action)));
  return (
    <>
      <Evidence run={run} />
      {run.reason_code === "rewound" && <Notice tone="quiet">{withoutCode(run.reason, run.reason_code)}</Notice>}
      {run.reason_code === "conflict" && run.laptop && (
        <Notice tone="warn">{withoutCode(run.reason, run.reason_code)}</Notice>
      )}
      {resumable && (
        <div class="actions">
          <Button icon={Play} disabled={held.value} onPress={act("/resume")}>
            Resume
          </Button>
        </div>
      )}
      {!waitingOnly && total(run.standing.applied) > 0 && <Applied key={`applied ${version}`} run={run} />}
      {!waitingOnly && <SetAside key={`set aside ${version}`} run={run} />}
      {run.staged.length > 0 && <Candidates run={run} />}
      {run.staged.length > 0 && <Staged key={version} run={run} />}
    </>
  );
}
