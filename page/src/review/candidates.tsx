// Attempts that did not agree, side by side, each with only the changes in which it differs from the others.

import { GitFork } from "lucide-preact";
import { useMemo } from "preact/hooks";
import { post, runUrl } from "../api/http";
import type { Candidate, Run } from "../api/schema";
import { mayApprove } from "../state/fetched";
import { AnswerText } from "../ui/answer";
import { Badge, Button, Failure, Fold, Loading } from "../ui/controls";
import { counted } from "../ui/words";
import { decide, held } from "./hold";
import { useReview } from "./subject";
import { Tree } from "./tree";

function Attempt({ run, candidate }: { run: Run; candidate: Candidate }) {
  const { attempt, chosen, answer, differs } = candidate;
  const subject = { run, of: candidate.snapshot };
  const { data, error, retry } = useReview(subject);
  const own = useMemo(() => {
    const paths = new Set<string | null>(differs);
    return data && { ...data, items: data.items.filter((item) => paths.has(item.path) || paths.has(item.moved_from)) };
  }, [data, differs]);
  const shared = data && own ? data.items.length - own.items.length : 0;
  return (
    <section class={`candidate stack tight ${chosen ? "chosen" : ""}`} aria-label={`Attempt ${attempt}`}>
      <header class="line">
        <h3 class="grow">Attempt {attempt}</h3>
        {chosen ? (
          <Badge tone="good">Chosen</Badge>
        ) : (
          mayApprove.value && (
            <Button disabled={held.value} onPress={() => decide(() => post(runUrl(run.id, "/choose"), { attempt }))}>
              Choose this
            </Button>
          )
        )}
      </header>
      {error && <Failure error={error} retry={retry} />}
      {!own && !error && <Loading />}
      {own && <Tree subject={subject} review={own} />}
      {own?.items.length === 0 && <p class="faint">It leaves alone the files on which they differ.</p>}
      {shared > 0 && <p class="faint">And {counted(shared, "further change")}.</p>}
      {answer && (
        <Fold summary="What it answered">
          <AnswerText text={answer} />
        </Fold>
      )}
    </section>
  );
}

export function Candidates({ run }: { run: Run }) {
  if (!run.candidates?.length) return null;
  return (
    <section class="card attention" aria-label="Attempts">
      <header>
        <GitFork size={20} />
        <div class="grow">
          <h2>{counted(run.candidates.length, "attempt")} did not agree</h2>
          <p class="faint">This is where they differ. The chosen one is reviewed below.</p>
        </div>
      </header>
      <div class="candidates">
        {run.candidates.map((candidate) => (
          <Attempt key={candidate.attempt} run={run} candidate={candidate} />
        ))}
      </div>
    </section>
  );
}
