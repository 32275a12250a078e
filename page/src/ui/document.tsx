// A document of the library, opened at a quote.

import { useEffect, useRef } from "preact/hooks";
import { url } from "../api/http";
import type { Place, Source } from "../api/types";
import { useGet } from "../state/fetched";
import { Failure, Loading, Notice } from "./controls";
import { showDialog } from "./dialog";
import { counted, joined, place, plain } from "./words";

const MOST_AROUND = 100_000;
const MOST_WORDS_SOUGHT = 200;

export const literal = (text: string) => text.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");

export function openDocument(where: Place, quote: string | null) {
  showDialog({
    title: joined(where.collection, place(where)),
    wide: true,
    body: <Document where={where} quote={quote} />,
  });
}

/** The quote, whatever its case and line breaks, or else the line. */
function span(text: string, quote: string | null, line?: number | null): [number, number] {
  const words = (quote ?? "").split(/\s+/).filter(Boolean).slice(0, MOST_WORDS_SOUGHT);
  const found = words.length ? new RegExp(words.map(literal).join("\\s+"), "i").exec(text) : null;
  if (found) return [found.index, found.index + found[0].length];
  const lines = line ? text.split("\n", line) : [];
  const end = lines.join("\n").length;
  return [end - (lines.at(-1)?.length ?? 0), end];
}

function Document({ where, quote }: { where: Place; quote: string | null }) {
  const path = url(`/v1/documents/${encodeURIComponent(where.collection ?? "")}`, { path: where.source });
  const { data, error, retry } = useGet<{ text: string }>(path);
  const mark = useRef<HTMLElement>(null);
  useEffect(() => data && mark.current?.scrollIntoView({ block: "center" }), [data]);
  if (error) return <Failure error={error} retry={retry} />;
  if (!data) return <Loading />;
  const [start, end] = span(data.text, quote, where.line);
  const from = Math.max(0, start - MOST_AROUND);
  const leftOut = from + Math.max(0, data.text.length - end - MOST_AROUND);
  return (
    <div class="stack">
      {leftOut > 0 && <Notice tone="quiet">This is a part. {counted(leftOut, "character")} are left out.</Notice>}
      <div class="document">
        {plain(data.text.slice(from, start))}
        <mark ref={mark}>{plain(data.text.slice(start, end))}</mark>
        {plain(data.text.slice(end, end + MOST_AROUND))}
      </div>
    </div>
  );
}

export function Sources({ sources }: { sources: Source[] }) {
  const named = sources.map((source) => [`${source.number} ${source.problem}`, source] as const);
  return (
    <ul class="sources">
      {[...new Map(named.toReversed())].toReversed().map(([name, source]) => (
        <li key={name}>
          {source.source && (
            <button type="button" class="source" onClick={() => openDocument(source, source.quote)}>
              <span class="cite">{source.number}</span>
              <span class="clip">{joined(source.collection, place(source))}</span>
            </button>
          )}
          {!source.checked && <span class="bad-text">Unverified: {source.problem}</span>}
        </li>
      ))}
    </ul>
  );
}
