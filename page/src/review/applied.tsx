// Changes that were applied, which can be undone in whole or in part, and those that were discarded or undone.

import { FileCheck, Undo2 } from "lucide-preact";
import { post, runUrl } from "../api/http";
import type { Run } from "../api/schema";
import { mayApprove } from "../state/fetched";
import { Button, Failure, Fold, Loading } from "../ui/controls";
import { confirmed } from "../ui/dialog";
import { counted } from "../ui/words";
import { Folder, where } from "./folder";
import { decide, held } from "./hold";
import { inFolder, leftOutOf, NO_ITEMS, type Subject, total, useReview, useSelection } from "./subject";
import { Tree } from "./tree";

export function Applied({ run }: { run: Run }) {
  const subject: Subject = { run, of: "applied" };
  const { data, error, retry } = useReview(subject);
  const items = data?.items ?? NO_ITEMS;
  const selection = useSelection(subject, items);
  const { chosen, blocked } = selection;
  const whole = chosen.size === items.length;

  async function undo() {
    const text = `${whole ? "All that this conversation has applied to" : "What is ticked in"} ${where(run)} is put back as it was.`;
    if (!(await confirmed({ title: `Undo ${counted(chosen.size, "change")}?`, text, yes: "Undo" }))) return;
    const paths = whole ? null : [...chosen].map((item) => item.path);
    await decide(() => post(runUrl(run.id, "/undo"), { paths, snapshot: data?.snapshot })).catch((failure) => {
      retry();
      throw failure;
    });
    leftOutOf(subject).value = [];
  }

  return (
    <section class="card" aria-label="Applied changes">
      <header>
        <FileCheck size={20} class="good-text" />
        <div class="grow">
          <h2>{counted(total(run.standing.applied), "change")} applied</h2>
          {items.some(inFolder) && <Folder run={run} />}
        </div>
        {mayApprove.value && blocked.size < items.length && (
          <Button icon={Undo2} disabled={held.value || !chosen.size} onPress={undo}>
            {whole ? "Undo" : `Undo ${chosen.size.toLocaleString()}`}
          </Button>
        )}
      </header>
      {error && <Failure error={error} retry={retry} />}
      {data && !items.length && <p class="faint">This is too long ago to be shown or undone.</p>}
      {blocked.size > 0 && (
        <p class="faint">{counted(blocked.size, "change")} can no longer be undone, because of later edits.</p>
      )}
      {data && items.length > 0 && (
        <Fold summary="What changed">
          <div class="stack tight">
            <Tree
              subject={subject}
              review={data}
              selection={selection.offered && mayApprove.value ? selection : undefined}
            />
          </div>
        </Fold>
      )}
    </section>
  );
}

function SetAsideSet({ run, number }: { run: Run; number: number }) {
  const subject = { run, of: number };
  const { data, error, retry } = useReview(subject);
  if (error) return <Failure error={error} retry={retry} />;
  if (!data) return <Loading />;
  if (!data.items.length) return null;
  const restore = () => decide(() => post(runUrl(run.id, "/restore"), { set_aside: number }));
  return (
    <section class="card" aria-label="Changes put aside">
      <header>
        <h2 class="grow">{counted(data.items.length, "change")} undone or discarded</h2>
        <Button disabled={held.value} onPress={restore}>
          Review again
        </Button>
      </header>
      <Fold summary="What they were">
        <div class="stack tight">
          <Tree subject={subject} review={data} />
        </div>
      </Fold>
    </section>
  );
}

export function SetAside({ run }: { run: Run }) {
  const [latest, ...earlier] = run.standing.set_aside.toReversed();
  if (latest === undefined) return null;
  return (
    <>
      <SetAsideSet key={latest} run={run} number={latest} />
      {earlier.length > 0 && (
        <Fold summary={`${counted(earlier.length, "earlier set")} of changes`}>
          <div class="stack">
            {earlier.map((number) => (
              <SetAsideSet key={number} run={run} number={number} />
            ))}
          </div>
        </Fold>
      )}
    </>
  );
}
