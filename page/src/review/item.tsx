// One changed file in a review. It reports how much of its change has been shown.

import { ChevronRight, Download } from "lucide-preact";
import { useLayoutEffect, useState } from "preact/hooks";
import { call, download, runUrl, url } from "../api/http";
import type { Difference, ReviewItem, Run } from "../api/types";
import { useLoaded } from "../state/fetched";
import { Button, Failure, Loading, Notice } from "../ui/controls";
import { baseName, counted, ending, plain, sentence } from "../ui/words";
import { Diff, rowsOf } from "./diff";
import { fileUrl, Preview, previewKind } from "./preview";

const FIRST_ROWS = 200;
const LABELS = { added: "New", modified: "Edited", deleted: "Deleted", moved: "Moved" };

export type Seen = "whole" | "part" | "loading" | "failed";

interface Props {
  run: Run;
  item: ReviewItem;
  startsOpen: boolean;
  /** Left out where there is nothing to choose. */
  chosen?: boolean;
  onChoose: () => void;
  onSeen: (path: string, seen: Seen) => void;
}

async function loadDifference(run: Run, path: string, signal: AbortSignal) {
  const difference = await call<Difference>("GET", url(runUrl(run.id, "/review/diff"), { path }), { signal });
  return { ...difference, rows: rowsOf(difference) };
}

/** Any other path is a fact for the memory, or a task. */
export const inFolder = ({ path }: { path: string }) => !path.startsWith("/");

function nameOf({ path }: ReviewItem) {
  const stem = baseName(path).replace(/\.\w+$/, "");
  return plain(inFolder({ path }) ? path : `${ending(path) === "toml" ? "Task" : "Memory"}: ${stem}`);
}

function Proposal({ prompt, terms }: { prompt: string; terms: string[] }) {
  return (
    <div class="proposal stack tight">
      <p class="document quoted">{plain(prompt)}</p>
      {terms.map((term) => (
        <p key={term}>{plain(term)}</p>
      ))}
    </div>
  );
}

export function Item({ run, item, startsOpen, chosen, onChoose, onSeen }: Props) {
  const { path, kind } = item;
  const [open, setOpen] = useState(startsOpen);
  const [wanted, setWanted] = useState(startsOpen);
  const [allRows, setAllRows] = useState(false);
  const preview = kind === "deleted" || !inFolder(item) ? null : previewKind(path);
  const [previewing, setPreviewing] = useState(preview !== "markdown");
  const identity = wanted && !item.only_moved && !item.proposal ? path : null;
  const { data, error, retry } = useLoaded(identity, (signal) => loadDifference(run, path, signal));
  const rows = data?.rows ?? [];
  const cut = rows.length > FIRST_ROWS && !allRows;
  const empty = data && !rows.length && !data.notes.length && !data.patch && !data.too_long;

  let seen: Seen = "whole";
  if (error) seen = "failed";
  else if (identity && !data) seen = "loading";
  else if (item.proposal) seen = wanted ? "whole" : "part";
  else if (!item.only_moved && (!data || cut || data.too_long || empty)) seen = "part";
  useLayoutEffect(() => onSeen(path, seen), [onSeen, path, seen]);

  function toggle() {
    setOpen(!open);
    setWanted(true);
  }

  const rendered = preview === "markdown" && previewing;
  return (
    <li class="change">
      <div class="change-head">
        {chosen !== undefined && (
          <label class="check">
            <input
              type="checkbox"
              aria-label={`Apply ${nameOf(item)}`}
              checked={chosen}
              disabled={item.conflict !== null}
              onChange={onChoose}
            />
          </label>
        )}
        <button type="button" class="change-name" aria-expanded={open} onClick={toggle}>
          <span class="grow">
            {item.moved_from && <span class="faint">{plain(item.moved_from)} → </span>}
            <strong>{nameOf(item)}</strong>
          </span>
          <span class={`kind ${kind}`}>{LABELS[kind]}</span>
          <ChevronRight size={16} />
        </button>
      </div>
      {item.conflict && <Notice tone="warn">It cannot be applied: it {plain(item.conflict)}.</Notice>}
      {error && (
        <Failure error={new Error(`This change could not be shown. ${sentence(error.message)}`)} retry={retry} />
      )}
      {open && (
        <div class="change-body">
          {seen === "loading" && <Loading />}
          {item.proposal && <Proposal {...item.proposal} />}
          {preview && previewing && <Preview run={run} path={path} />}
          {inFolder(item) &&
            data?.notes.map((note) => (
              <p key={note} class="faint">
                {sentence(plain(note))}
              </p>
            ))}
          {data?.too_long && <Notice tone="warn">This change is too long to show here.</Notice>}
          {empty && <Notice tone="warn">The box has no difference to show for this.</Notice>}
          {item.only_moved && !preview && <p class="faint">Its content stays as it is.</p>}
          {rows.length > 0 && !rendered && <Diff rows={cut ? rows.slice(0, FIRST_ROWS) : rows} />}
          <div class="actions">
            {cut && !rendered && (
              <Button onPress={() => setAllRows(true)}>Show all {counted(rows.length, "line")}</Button>
            )}
            {preview === "markdown" && (
              <Button kind="quiet" onPress={() => setPreviewing(!previewing)}>
                {previewing ? "Show the changes" : "Preview"}
              </Button>
            )}
            {kind !== "deleted" && inFolder(item) && (
              <Button kind="quiet" icon={Download} onPress={() => download(fileUrl(run, path), baseName(path))}>
                Download
              </Button>
            )}
          </div>
        </div>
      )}
    </li>
  );
}
