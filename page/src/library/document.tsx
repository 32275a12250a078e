// A document of the library, opened at a quote or a value: its original or its text, beside its values.

import { Download } from "lucide-preact";
import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import { download, request, url } from "../api/http";
import type { FieldValue, Source } from "../api/schema";
import type { Place } from "../api/types";
import { useGet, useLatest, useLoaded } from "../state/fetched";
import { revision } from "../state/store";
import { Button, Failure, Loading, Notice } from "../ui/controls";
import { showDialog } from "../ui/dialog";
import { baseName, counted, ending, joined, place, plain } from "../ui/words";
import { collectionUrl, documentUrl, type Opened } from "./addresses";
import { isPictured, type Mark, Original } from "./original";
import { Sheets } from "./sheets";
import { Values } from "./values";

const MOST_AROUND = 100_000;
const MOST_WORDS_SOUGHT = 200;
const SHEETS = "csv tsv xlsx xlsm xlsb xls ods ofx qfx qif".split(" ");
/** In a document's text, a table is rows of cells between bars. */
const TABLE = /^\|.*\| *\r?\n\|/m;

export const literal = (text: string) => text.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");

export function openDocument(where: Place, quote: string | null, field: string | null = null) {
  const opened = { collection: where.collection ?? "", source: where.source ?? "" };
  showDialog({
    title: joined(where.collection, plain(opened.source)),
    wide: true,
    body: <Document opened={opened} quoted={{ page: where.page, line: where.line, quote }} first={field} />,
  });
}

/** The quote, whatever its case and line breaks, or else the line. */
function span(text: string, { quote, line }: Mark): [number, number] {
  const words = (quote ?? "").split(/\s+/).filter(Boolean).slice(0, MOST_WORDS_SOUGHT);
  const found = words.length ? new RegExp(words.map(literal).join("\\s+"), "i").exec(text) : null;
  if (found) return [found.index, found.index + found[0].length];
  const lines = line ? text.split("\n", line) : [];
  const end = lines.join("\n").length;
  return [end - (lines.at(-1)?.length ?? 0), end];
}

const useText = ({ collection, source }: Opened, wanted: boolean) =>
  useGet<{ text: string }>(wanted ? url(`/v1/documents/${encodeURIComponent(collection)}`, { path: source }) : null);

function Text({ loaded: { data, error, retry }, mark }: { loaded: ReturnType<typeof useText>; mark: Mark }) {
  const marked = useRef<HTMLElement>(null);
  useEffect(() => {
    if (data && marked.current?.textContent) marked.current.scrollIntoView({ block: "center" });
  }, [data, mark]);
  if (error) return <Failure error={error} retry={retry} />;
  if (!data) return <Loading />;
  const [start, end] = span(data.text, mark);
  const from = Math.max(0, start - MOST_AROUND);
  const leftOut = from + Math.max(0, data.text.length - end - MOST_AROUND);
  return (
    <>
      {leftOut > 0 && <Notice tone="quiet">This is a part. {counted(leftOut, "character")} are left out.</Notice>}
      <div class="document">
        {plain(data.text.slice(from, start))}
        <mark ref={marked}>{plain(data.text.slice(start, end))}</mark>
        {plain(data.text.slice(end, end + MOST_AROUND))}
      </div>
    </>
  );
}

function Document({ opened, quoted, first }: { opened: Opened; quoted: Mark; first: string | null }) {
  const isSheet = SHEETS.includes(ending(opened.source));
  const pictured = isPictured(opened.source);
  // A table has no place to mark a quote.
  const [view, setView] = useState(pictured ? "original" : isSheet && !quoted.quote ? "table" : "text");
  const text = useText(opened, !isSheet || view === "text");
  const hasTable = useMemo(() => isSheet || TABLE.test(text.data?.text ?? ""), [isSheet, text.data]);
  const views = [...(pictured ? ["original"] : []), "text", ...(hasTable ? ["table"] : [])];
  const [field, setField] = useState(first);
  const path = url(collectionUrl(opened.collection, "fields"), { source: opened.source });
  const { data, error } = useGet<{ values: FieldValue[] }>(path, revision.value);
  const { error: unavailable } = useLoaded(documentUrl(opened, "file"), (signal) =>
    request("GET", documentUrl(opened, "file", { check: true }), { signal }),
  );
  const values = useLatest(data)?.values ?? [];
  const cell = values.find((each) => each.field === field);
  const mark = useMemo(
    () => (cell?.context ? { page: cell.page, line: cell.line, quote: cell.context, value: cell.written } : quoted),
    [cell?.context, cell?.page, cell?.line, cell?.written, quoted],
  );
  if (first && !values.length && !data && !error) return <Loading />;
  return (
    <div class="viewer">
      {values.length > 0 && <Values values={values} field={field} onChoose={setField} />}
      <div class="pane">
        <div class="stack tight scrolling">
          {view === "text" ? (
            <Text loaded={text} mark={mark} />
          ) : view === "table" ? (
            <Sheets opened={opened} inText={!isSheet} />
          ) : (
            <Original opened={opened} mark={mark} />
          )}
        </div>
        <div class="actions end">
          {views
            .filter((other) => other !== view)
            .map((other) => (
              <Button key={other} kind="quiet" onPress={() => setView(other)}>
                Show the {other}
              </Button>
            ))}
          {!unavailable && (
            <Button
              kind="quiet"
              icon={Download}
              onPress={() => download(documentUrl(opened, "file"), baseName(opened.source))}
            >
              Download
            </Button>
          )}
        </div>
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
