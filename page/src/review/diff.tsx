// One file's difference, line by line, with the words that changed marked.

import { diffWordsWithSpace, parsePatch } from "diff";
import type { ComponentChildren } from "preact";
import type { Difference } from "../api/schema";
import { useGet } from "../state/fetched";
import { Failure, Loading, Notice } from "../ui/controls";
import { plain, sentence } from "../ui/words";

const LONGEST_COMPARED = 500;
const KINDS: Record<string, Row["kind"]> = { "+": "added", "-": "removed", " ": "same" };

export interface Row {
  kind: "added" | "removed" | "same" | "note";
  text: string;
  number?: number;
  /** The line that it replaces, or that replaces it. */
  other?: string;
  /** It says that the file is a link. */
  link?: boolean;
}

function row(line: string): Row {
  const kind = KINDS[line.charAt(0)] ?? "note";
  if (line.startsWith("@@"))
    return { kind, text: plain(line.replace(/^@@ ?(-[\d,]+ \+[\d,]+ @@)?/, "").trim()) || "⋯" };
  return { kind, text: plain(line.slice(kind === "note" ? 0 : 1).replace(/\r$/, "")) };
}

/** Where as many lines come as go, each is compared with its counterpart. */
function pair(rows: Row[]) {
  let removed: Row[] = [];
  let added: Row[] = [];
  for (const each of [...rows, undefined]) {
    if (each?.kind === "added") added.push(each);
    else if (each?.kind === "removed" && !added.length) removed.push(each);
    else {
      for (const [at, old] of removed.length === added.length ? removed.entries() : []) {
        const fresh = added[at] as Row;
        [old.other, fresh.other] = [fresh.text, old.text];
      }
      [removed, added] = [each?.kind === "removed" ? [each] : [], []];
    }
  }
  return rows;
}

export function rowsOf({ patch, lines }: Difference) {
  const rows = lines.map(row);
  for (const file of patch ? parsePatch(patch) : []) {
    if (file.newMode === "120000") rows.push({ kind: "note", text: "A link to:", link: true });
    if (file.newMode === "100755") rows.push({ kind: "note", text: "It can be run as a program." });
    for (const [at, hunk] of file.hunks.entries()) {
      let [old, fresh] = [hunk.oldStart, hunk.newStart];
      if (at > 0) rows.push({ kind: "note", text: "⋯" });
      for (const each of hunk.lines.filter((line) => !line.startsWith("\\")).map(row)) {
        rows.push({ ...each, number: each.kind === "removed" ? old : fresh });
        if (each.kind !== "added") old++;
        if (each.kind !== "removed") fresh++;
      }
    }
  }
  return pair(rows);
}

function marked({ text, other }: Row): ComponentChildren {
  if (other === undefined || Math.max(text.length, other.length) > LONGEST_COMPARED) return text;
  if (other === text) return [text, <mark key="end"> (its line ending)</mark>];
  const parts = diffWordsWithSpace(other, text).filter((part) => !part.removed);
  return parts.map((part, at) => (part.added ? <mark key={at}>{part.value}</mark> : part.value));
}

export function Diff({ rows }: { rows: Row[] }) {
  return (
    <div class="diff">
      {rows.map((each, at) => {
        const Text = each.kind === "added" ? "ins" : each.kind === "removed" ? "del" : "span";
        return (
          <div key={at} class={each.kind}>
            <span class="number">{each.number}</span>
            <Text class="text">{marked(each)}</Text>
          </div>
        );
      })}
    </div>
  );
}

export function LoadedDiff({ path }: { path: string }) {
  const { data, error, retry } = useGet<Difference>(path);
  if (error) return <Failure error={error} retry={retry} />;
  if (!data) return <Loading />;
  if (data.too_long) return <Notice tone="warn">This change is too long to show here.</Notice>;
  const notes = data.notes.map((note): Row => ({ kind: "note", text: sentence(plain(note)) }));
  return <Diff rows={[...notes, ...rowsOf(data)]} />;
}
