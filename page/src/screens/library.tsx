// The indexed documents, and the memory.

import { signal } from "@preact/signals";
import { FolderOpen, Search, Table } from "lucide-preact";
import { call } from "../api/http";
import type { Passage } from "../api/types";
import { useGet, useLoaded, watched } from "../state/fetched";
import { Badge, Empty, Failure, Fold, Loading, Notice, SearchField } from "../ui/controls";
import { literal, openDocument } from "../ui/document";
import { Screen } from "../ui/screen";
import { counted, joined, place, plain, sentence } from "../ui/words";
import { collectionUrl, Fields } from "./fields";
import { Memory } from "./memory";

const TYPING_MS = 300;
const EXCERPT = { before: 80, length: 320 };

interface Unread {
  source: string;
  cause: string;
}

interface Collection {
  name: string;
  path: string;
  state: string;
  problem: string | null;
  files: number;
  unread: number;
  files_left: number;
  failed: number;
  failures: Unread[];
  left_out?: Unread[];
}

const index = watched<{ collections: Collection[]; notice: string | null; failure: string | null }>("/v1/index", 3);
const query = signal("");

/** The part of a passage around the first word that was sought, with every such word marked. */
function Excerpt({ text, sought }: { text: string; sought: string }) {
  const words = sought.match(/[\p{L}\p{M}\p{N}]+/gu) ?? [];
  const telling = words.some((word) => word.length > 3)
    ? words.filter((word) => word.length > 3 || /\d/.test(word))
    : words;
  const pattern = new RegExp(`(${telling.map(literal).join("|") || "(?!)"})`, "iu");
  const flat = plain(text).replace(/\s+/g, " ");
  const first = flat.search(pattern);
  const start = first > EXCERPT.before ? Math.min(first, flat.indexOf(" ", first - EXCERPT.before) + 1 || first) : 0;
  const parts = flat.slice(start, start + EXCERPT.length).split(pattern);
  return (
    <span dir="auto">
      {start > 0 && "… "}
      {parts.map((part, at) => (at % 2 ? <mark key={at}>{part}</mark> : part))}
      {start + EXCERPT.length < flat.length && "…"}
    </span>
  );
}

function Results({ sought, version }: { sought: string; version: string }) {
  const { data, error, retry } = useLoaded(`${version} ${sought}`, async (signal) => {
    await new Promise((resolve) => setTimeout(resolve, TYPING_MS));
    const options = { json: { query: sought, k: 20 }, signal };
    return call<{ results: Passage[]; notice: string | null }>("POST", "/v1/search", options);
  });
  if (error) return <Failure error={error} retry={retry} />;
  if (!data) return <Loading />;
  return (
    <>
      {data.notice && <Notice tone="quiet">{sentence(data.notice)}</Notice>}
      {!data.results.length && <Empty icon={Search} title="Nothing was found" />}
      {data.results.map((hit, at) => (
        <button key={at} type="button" class="card result" onClick={() => openDocument(hit, hit.text)}>
          <span class="line">
            <strong class="grow">{place(hit)}</strong>
            <Badge tone="quiet">{hit.collection}</Badge>
          </span>
          <Excerpt text={hit.text} sought={sought} />
        </button>
      ))}
    </>
  );
}

function Named({ summary, files, total }: { summary: string; files: Unread[]; total: number }) {
  return (
    <Fold summary={summary}>
      <ul class="stack tight">
        {files.map(({ source, cause }) => (
          <li key={source}>
            {plain(source)}
            <p class="faint">{sentence(plain(cause))}</p>
          </li>
        ))}
        {total > files.length && <li class="faint">And {(total - files.length).toLocaleString()} more.</li>}
      </ul>
    </Fold>
  );
}

function CollectionCard({ collection }: { collection: Collection }) {
  const { name, path, state, files, files_left, unread, failed, failures, left_out = [] } = collection;
  const { data } = useGet<{ fields: object; unread: string[] }>(collectionUrl(name, "overview"), `${state} ${unread}`);
  const fields = Object.keys(data?.fields ?? {});
  const textless = (data?.unread ?? []).map((source) => ({ source, cause: "" }));
  const tone = state === "current" ? "good" : state === "unavailable" ? "bad" : "busy";
  return (
    <section class="card" aria-label={name}>
      <header>
        <FolderOpen size={20} />
        <div class="grow">
          <h2>{name}</h2>
          <p class="faint">
            {joined(counted(files, "file"), files_left && `${files_left.toLocaleString()} to go`, plain(path))}
          </p>
        </div>
        <Badge tone={tone}>{state === "current" ? "Up to date" : sentence(state)}</Badge>
      </header>
      {collection.problem && <Notice tone="bad">{sentence(collection.problem)}</Notice>}
      {failed > 0 && <Named summary={`${counted(failed, "file")} could not be read`} files={failures} total={failed} />}
      {left_out.length > 0 && (
        <Named summary={`${counted(left_out.length, "file")} read only in part`} files={left_out} total={0} />
      )}
      {unread > 0 && (
        <Named summary={`${counted(unread, "file")} without text to read`} files={textless} total={unread} />
      )}
      {fields.length > 0 && (
        <div class="actions">
          <a class="button" href={`#library/fields/${encodeURIComponent(name)}`}>
            <Table size={18} />
            <span class="clip">Table of {fields.join(", ")}</span>
          </a>
        </div>
      )}
    </section>
  );
}

function Documents() {
  const { data, error } = index.state.value;
  if (!data) return error ? <Failure error={error} retry={index.reload} /> : <Loading />;
  if (!data.collections.length) {
    return (
      <Empty icon={FolderOpen} title="No documents yet">
        The owner adds a folder on the box, with <code>appliance index add NAME DIR</code>.
      </Empty>
    );
  }
  const sought = query.value.trim();
  return (
    <>
      <SearchField label="Search the documents" value={query.value} onInput={(text) => (query.value = text)} />
      {data.failure && <Notice tone="bad">{sentence(data.failure)}</Notice>}
      {sought ? (
        <Results sought={sought} version={data.collections.map(({ state }) => state === "current").join()} />
      ) : (
        data.collections.map((collection) => <CollectionCard key={collection.name} collection={collection} />)
      )}
    </>
  );
}

export function Library({ parts: [tab, collection] }: { parts: string[] }) {
  if (tab === "fields" && collection) return <Fields key={collection} collection={decodeURIComponent(collection)} />;
  const memory = tab === "memory";
  const tabs = (
    <nav class="tabs" aria-label="Library">
      <a href="#library" aria-current={!memory && "page"}>
        Documents
      </a>
      <a href="#library/memory" aria-current={memory && "page"}>
        Memory
      </a>
    </nav>
  );
  return (
    <Screen name={`library ${tab}`} title="Library" actions={tabs}>
      {memory ? <Memory /> : <Documents />}
    </Screen>
  );
}
