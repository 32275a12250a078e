// A run's changes: those that wait, with the ways to settle them, and those that were applied.

import { FileCheck, FileDiff, Undo2 } from "lucide-preact";
import { useCallback, useLayoutEffect, useState } from "preact/hooks";
import { post, runUrl } from "../api/http";
import type { Review, ReviewItem, Run } from "../api/types";
import { startRun } from "../state/drafts";
import { mayApprove, mayContinue, useGet } from "../state/fetched";
import { Button, Failure, Fold, Loading, Notice } from "../ui/controls";
import { ask, confirmed } from "../ui/dialog";
import { counted, folderName, plain, sentence } from "../ui/words";
import { Folder } from "./folder";
import { decide, held, holdAfterShift } from "./hold";
import { Item, inFolder, type Seen } from "./item";

const OPEN_AT_FIRST = 12;
const LISTED_AT_ONCE = 100;
const MOST_NAMED = 20;

/** Changes whenever the files under review do. */
export const stageVersion = (run: Run) => `${run.id} ${run.snapshot} ${run.staged.length} ${run.changes.length}`;
const where = (run: Run) => (folderName(run) ? `“${plain(folderName(run) ?? "")}”` : "this conversation's folder");

interface ListProps {
  run: Run;
  items: ReviewItem[];
  chosen?: Set<string>;
  onChoose?: (path: string) => void;
  onSeen?: (path: string, seen: Seen) => void;
}

const ignore = () => {};

function List({ run, items, chosen, onChoose = ignore, onSeen = ignore }: ListProps) {
  const [most, setMost] = useState(LISTED_AT_ONCE);
  return (
    <>
      <ul class="changes">
        {items.slice(0, most).map((item, at) => (
          <Item
            key={item.path}
            run={run}
            item={item}
            startsOpen={at < OPEN_AT_FIRST && !item.only_moved && (run.staged.length > 0 || items.length === 1)}
            chosen={chosen?.has(item.path)}
            onChoose={() => onChoose(item.path)}
            onSeen={onSeen}
          />
        ))}
      </ul>
      {items.length > most && (
        <Button onPress={() => setMost(most * 4)}>Show more ({(items.length - most).toLocaleString()} left)</Button>
      )}
    </>
  );
}

/** The mode is given, so that the message is carried out as the card says, whatever another device has chosen since. */
const goOn = (run: Run, task: string) =>
  startRun({ task, continue: run.id, mode: run.mode }, `${run.id} ${run.updated} ${task.length}`);

export function Staged({ run }: { run: Run }) {
  const { data, error, retry } = useGet<Review>(runUrl(run.id, "/review"));
  const [leftOut, setLeftOut] = useState(new Set<string>());
  const [seen, setSeen] = useState(new Map<string, Seen>());
  const onSeen = useCallback((path: string, how: Seen) => setSeen((before) => new Map(before).set(path, how)), []);
  useLayoutEffect(holdAfterShift, []);

  const items = data?.items ?? [];
  const conflicts = items.filter((item) => item.conflict);
  const chosen = items.filter((item) => !item.conflict && !leftOut.has(item.path));
  const sights = chosen.map((item) => seen.get(item.path) ?? (item.only_moved ? "whole" : "part"));
  const ready = chosen.length > 0 && !sights.includes("loading") && !sights.includes("failed");
  const unseen = sights.filter((each) => each === "part").length;
  const finished = run.answer !== null && (run.status === "waiting" || run.status === "done");
  const discard = () => post(runUrl(run.id, "/discard"), { snapshot: run.snapshot });

  function choose(path: string) {
    const next = new Set(leftOut);
    if (!next.delete(path)) next.add(path);
    setLeftOut(next);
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
    const comment = await ask({ title: "Ask for changes", yes: "Send", field });
    if (comment) await decide(() => goOn(run, comment));
  }

  async function discardAll() {
    const text = `Nothing in ${where(run)} will change.`;
    if (
      await confirmed({
        title: `Discard ${counted(items.length || run.staged.length, "change")}?`,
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
          <h2>{data ? counted(items.length, "change") : "Changes"} to review</h2>
          {run.staged.some(inFolder) && <Folder run={run} />}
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
        <List
          run={run}
          items={items}
          chosen={items.length > 1 && mayApprove.value ? new Set(chosen.map((item) => item.path)) : undefined}
          onChoose={choose}
          onSeen={onSeen}
        />
      )}
      {!mayApprove.value && <p>This device may not apply changes. They wait for one that may.</p>}
      <div class="actions">
        {mayApprove.value && (!conflicts.length || conflicts.length < items.length) && (
          <Button kind="main" disabled={held.value || !ready} onPress={apply}>
            {chosen.length === items.length ? "Apply" : `Apply ${chosen.length} of ${items.length}`}
          </Button>
        )}
        {!mayContinue(run) ? null : conflicts.length > 0 ? (
          <Button disabled={held.value} onPress={redo}>
            Redo on the current files
          </Button>
        ) : (
          <Button disabled={held.value} onPress={askForChanges}>
            Ask for changes
          </Button>
        )}
        <Button kind="quiet" disabled={held.value} onPress={discardAll}>
          Discard
        </Button>
      </div>
    </section>
  );
}

function AppliedList({ run }: { run: Run }) {
  const { data, error, retry } = useGet<Review>(runUrl(run.id, "/review"));
  if (error) return <Failure error={error} retry={retry} />;
  return data ? <List run={run} items={data.items} /> : <Loading />;
}

export function Applied({ run }: { run: Run }) {
  const staged = new Set(run.staged.map((change) => change.path));
  const nearEnds = new Set(run.changes.map((change) => change.moved_from));
  const applied = run.changes.filter(
    ({ path, kind }) => !staged.has(path) && !(kind === "deleted" && nearEnds.has(path)),
  );

  async function undo() {
    const text = `All that this conversation has applied to ${where(run)} is put back as it was.`;
    if (await confirmed({ title: `Undo ${counted(applied.length, "change")}?`, text, yes: "Undo" })) {
      await decide(() => post(runUrl(run.id, "/undo")));
    }
  }

  if (!applied.length) return null;
  return (
    <section class="card" aria-label="Applied changes">
      <header>
        <FileCheck size={20} class="good-text" />
        <div class="grow">
          <h2>{counted(applied.length, "change")} applied</h2>
          {applied.some(inFolder) && <Folder run={run} />}
        </div>
        {mayApprove.value && (
          <Button icon={Undo2} disabled={held.value} onPress={undo}>
            Undo
          </Button>
        )}
      </header>
      {!staged.size && (
        <Fold summary="What changed">
          <AppliedList run={run} />
        </Fold>
      )}
    </section>
  );
}
