// The changes that wait, with the ways to settle them.

import { FileDiff } from "lucide-preact";
import { useCallback, useLayoutEffect, useState } from "preact/hooks";
import { post, runUrl } from "../api/http";
import type { Run } from "../api/schema";
import { startRun } from "../state/drafts";
import { mayApprove, mayContinue } from "../state/fetched";
import { Button, Failure, Loading, Notice } from "../ui/controls";
import { ask, confirmed } from "../ui/dialog";
import { counted, plain, sentence } from "../ui/words";
import { Folder, where } from "./folder";
import { decide, held, holdAfterShift } from "./hold";
import { type Seen, speaksForItself } from "./item";
import { inFolder, leftOutOf, NO_ITEMS, type Subject, total, useReview, useSelection } from "./subject";
import { Tree } from "./tree";

const MOST_NAMED = 20;

/** The mode is given, so that the message is carried out as the card says, whatever another device has chosen since. */
const goOn = (run: Run, task: string) =>
  startRun({ task, continue: run.id, mode: run.mode }, `${run.id} ${run.updated} ${task.length}`);

export function Staged({ run }: { run: Run }) {
  const subject: Subject = { run, of: "staged" };
  const { data, error, retry } = useReview(subject);
  const [seen, setSeen] = useState(new Map<string, Seen>());
  const onSeen = useCallback((path: string, how: Seen) => setSeen((before) => new Map(before).set(path, how)), []);
  useLayoutEffect(holdAfterShift, []);

  const items = data?.items ?? NO_ITEMS;
  const selection = useSelection(subject, items);
  const count = counted(total(run.standing.staged), "change");
  const conflicts = items.filter((item) => item.conflict);
  const chosen = [...selection.chosen];
  const sights = chosen.map((item) => seen.get(item.path) ?? (speaksForItself(item) ? "whole" : "part"));
  const ready = chosen.length > 0 && !sights.includes("loading") && !sights.includes("failed");
  const unseen = sights.filter((each) => each === "part").length;
  const finished = run.answer !== null && (run.status === "waiting" || run.status === "done");

  async function discard() {
    await post(runUrl(run.id, "/discard"), { snapshot: run.snapshot });
    leftOutOf(subject).value = [];
  }

  async function apply() {
    const doubts = [
      !finished && "The work was not finished, so these changes may be half done.",
      unseen > 0 && `${counted(unseen, "change")} ${unseen === 1 ? "has" : "have"} not been shown in full.`,
    ].filter(Boolean);
    const question = { title: `Apply to ${where(run)}?`, text: doubts.join(" "), yes: "Apply anyway" };
    if (doubts.length && !(await confirmed(question))) return;
    const paths = chosen.length === items.length ? null : chosen.map((item) => item.path);
    const body = { paths, snapshot: run.snapshot, force: !finished };
    await decide(() => post(runUrl(run.id, "/apply"), body)).catch((failure) => {
      retry();
      throw failure;
    });
  }

  async function askForChanges() {
    const field = { label: "What should be different?", required: true };
    await ask({ title: "Ask for changes", yes: "Send", field, action: (comment) => decide(() => goOn(run, comment)) });
  }

  async function discardAll() {
    const text = `Nothing in ${where(run)} will change.`;
    if (
      await confirmed({
        title: `Discard ${count}?`,
        text,
        yes: "Discard",
      })
    ) {
      await decide(discard);
    }
  }

  async function redo() {
    const text = "The changes that wait are discarded, and the work is done again on the files as they are now.";
    if (!(await confirmed({ title: "Redo on the current files?", text, yes: "Redo", danger: false }))) return;
    const names = conflicts.slice(0, MOST_NAMED).map((item) => item.path);
    await decide(async () => {
      await discard();
      await goOn(
        run,
        `I changed ${names.join(", ")} while you worked, so your waiting changes were dropped. ` +
          "Read the files as they are now, and make those changes again.",
      );
    });
  }

  return (
    <section class="card attention" aria-label="Changes to review">
      <header>
        <FileDiff size={20} />
        <div class="grow">
          <h2>{count} to review</h2>
          {items.some(inFolder) && <Folder run={run} />}
        </div>
      </header>
      {data?.holds.map((hold) => (
        <Notice key={hold} tone="warn">
          {sentence(plain(hold))}
        </Notice>
      ))}
      {error && <Failure error={error} retry={retry} />}
      {!data && !error && <Loading />}
      {data && (
        <Tree
          subject={subject}
          review={data}
          selection={selection.offered && mayApprove.value ? selection : undefined}
          onSeen={onSeen}
        />
      )}
      {!mayApprove.value && <p>This device may not apply changes. They wait for one that may.</p>}
      <div class="actions">
        {!mayContinue(run) ? null : conflicts.length > 0 ? (
          <Button disabled={held.value} onPress={redo}>
            Redo on the current files
          </Button>
        ) : (
          <Button disabled={held.value} onPress={askForChanges}>
            Ask for changes
          </Button>
        )}
      </div>
      <div class="actions in-reach">
        {mayApprove.value && (!conflicts.length || selection.blocked.size < items.length) && (
          <Button kind="main" disabled={held.value || !ready} onPress={apply}>
            {chosen.length === items.length ? "Apply" : `Apply ${chosen.length} of ${items.length}`}
          </Button>
        )}
        <Button disabled={held.value} onPress={discardAll}>
          Discard
        </Button>
      </div>
    </section>
  );
}
