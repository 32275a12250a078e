// One changed file in a review. It reports how much of its change has been shown.

import { ChevronRight, Download } from "lucide-preact";
import { useLayoutEffect, useMemo, useState } from "preact/hooks";
import { download } from "../api/http";
import type { Difference, Item, Proposal } from "../api/schema";
import { useGet } from "../state/fetched";
import { Button, Failure, Fold, Loading, Notice } from "../ui/controls";
import { baseName, counted, ending, plain, sentence } from "../ui/words";
import { Diff, LoadedDiff, rowsOf } from "./diff";
import { Preview, previewKind } from "./preview";
import { ProposalCard } from "./proposal";
import { inFolder, type Selection, type Subject, subjectUrl } from "./subject";

const FIRST_ROWS = 200;
export const KINDS = { deleted: "Deleted", replaced: "Replaced", modified: "Edited", moved: "Moved", added: "New" };

export type Seen = "whole" | "part" | "loading" | "failed";

/** Its row says all that there is to know. */
export const speaksForItself = (item: Item) => item.only_moved || item.kind === "deleted" || item.folder;

export function Tick({ selection, items, name }: { selection?: Selection; items: Item[]; name: string }) {
  if (!selection) return null;
  const free = items.filter((item) => !selection.blocked.has(item));
  const count = free.filter((item) => selection.chosen.has(item)).length;
  const all = count > 0 && count === free.length;
  return (
    <label class="check">
      <input
        type="checkbox"
        aria-label={`Choose ${name}`}
        checked={all}
        indeterminate={count > 0 && !all}
        disabled={!free.length}
        onChange={() => selection.set(free, !all)}
      />
    </label>
  );
}

function nameOf({ path, folder }: Item, base = "") {
  const stem = baseName(path).replace(/\.\w+$/, "");
  if (inFolder({ path })) return plain(path.slice(base.length)) + (folder ? "/" : "");
  return plain(`${ending(path) === "toml" ? "Task" : "Memory"}: ${stem}`);
}

function lossWords({ kind, loss }: Item) {
  if (!loss) return null;
  if (loss.copy_at) return `The same as ${plain(loss.copy_at)}`;
  if (kind === "modified") return `Loses ${loss.percent}% of its content`;
  return loss.searched ? "No copy remains" : null;
}

function Pictures({ subject, item }: { subject: Subject; item: Item }) {
  const before = item.kind !== "added" && !item.only_moved;
  const versions = [before && "before", item.kind !== "deleted" && "after"].filter((each) => each !== false);
  return (
    <div class="pictures">
      {(versions as ("before" | "after")[]).map((version) => (
        <figure key={version}>
          {versions.length > 1 && <figcaption class="faint">{sentence(version)}</figcaption>}
          <Preview subject={subject} path={item.path} version={version} />
        </figure>
      ))}
    </div>
  );
}

interface Props {
  subject: Subject;
  item: Item;
  proposal?: Proposal;
  /** The folder under which it is listed. */
  base: string;
  startsOpen: boolean;
  selection?: Selection;
  onSeen?: (path: string, seen: Seen) => void;
}

export function Change({ subject, item, proposal, base, startsOpen, selection, onSeen }: Props) {
  const { path, kind } = item;
  const [open, setOpen] = useState(startsOpen || !!proposal);
  const [wanted, setWanted] = useState(open);
  const [allRows, setAllRows] = useState(false);
  const isFile = inFolder(item) && !item.folder;
  const preview = isFile ? previewKind(path) : null;
  const [previewing, setPreviewing] = useState(false);
  const compared = wanted && !item.only_moved && !proposal;
  const { data, error, retry } = useGet<Difference>(compared ? subjectUrl(subject, "/review/diff", { path }) : null);
  const rows = useMemo(() => (data ? rowsOf(data) : []), [data]);
  const cut = rows.length > FIRST_ROWS && !allRows;
  const empty = data && !rows.length && !data.notes.length && !data.patch && !data.too_long;

  let seen: Seen = "whole";
  if (error) seen = "failed";
  else if (compared && !data) seen = "loading";
  else if (!proposal && !speaksForItself(item) && (!data || cut || data.too_long || empty)) seen = "part";
  useLayoutEffect(() => onSeen?.(path, seen), [onSeen, path, seen]);

  function toggle() {
    setOpen(!open);
    setWanted(true);
  }

  const version = kind === "deleted" ? "before" : "after";
  const readable = preview && preview !== "picture";
  const rendered = readable && (previewing || item.only_moved);
  const blocked = selection?.blocked.has(item) && !item.conflict;
  const renamed = item.moved_from && (!base || baseName(item.moved_from) !== baseName(path));
  return (
    <li class={`change ${item.group === null ? "" : "grouped"}`}>
      <div class="change-head">
        <Tick selection={selection} items={[item]} name={nameOf(item)} />
        <button type="button" class="change-name" aria-expanded={open} onClick={toggle}>
          <span class="grow">
            {renamed && <span class="faint">{plain(item.moved_from ?? "")} → </span>}
            <strong>{nameOf(item, base)}</strong>
            <span class="remark">{lossWords(item)}</span>
            {selection && item.group !== null && (
              <span class="remark">{blocked ? "Held up by a conflict in its group" : "Goes together with others"}</span>
            )}
          </span>
          <span class={`kind ${kind}`}>{KINDS[kind]}</span>
          <ChevronRight size={16} class="chevron" />
        </button>
      </div>
      {item.conflict && (
        <Notice tone="warn">
          It cannot be {subject.of === "applied" ? "undone" : "applied"}: it {plain(item.conflict)}.
          {isFile && (
            <Fold summary="What changed meanwhile">
              <LoadedDiff path={subjectUrl(subject, "/review/diff", { path, theirs: true })} />
            </Fold>
          )}
        </Notice>
      )}
      {error && (
        <Failure error={new Error(`This change could not be shown. ${sentence(error.message)}`)} retry={retry} />
      )}
      {open && (
        <div class="change-body">
          {seen === "loading" && <Loading />}
          {proposal && <ProposalCard subject={subject} proposal={proposal} />}
          {preview === "picture" && <Pictures subject={subject} item={item} />}
          {rendered && <Preview subject={subject} path={path} version={version} />}
          {inFolder(item) &&
            preview !== "picture" &&
            data?.notes.map((note) => (
              <p key={note} class="faint">
                {sentence(plain(note))}
              </p>
            ))}
          {data?.too_long && <Notice tone="warn">This change is too long to show here.</Notice>}
          {empty && <Notice tone="warn">The box has no difference to show for this.</Notice>}
          {item.only_moved && (
            <p class="faint">It comes from {plain(item.moved_from ?? "")}, and its content stays as it is.</p>
          )}
          {rows.length > 0 && !rendered && <Diff rows={cut ? rows.slice(0, FIRST_ROWS) : rows} />}
          <div class="actions">
            {cut && !rendered && (
              <Button onPress={() => setAllRows(true)}>Show all {counted(rows.length, "line")}</Button>
            )}
            {readable && !item.only_moved && (
              <Button kind="quiet" onPress={() => setPreviewing(!previewing)}>
                {previewing ? "Show the changes" : "Preview"}
              </Button>
            )}
            {isFile && !error && !rows.some((row) => row.link) && (
              <Button
                kind="quiet"
                icon={Download}
                onPress={() => download(subjectUrl(subject, "/file", { path, version }), baseName(path))}
              >
                Download
              </Button>
            )}
          </div>
        </div>
      )}
    </li>
  );
}
