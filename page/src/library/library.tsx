// The indexed documents, and the memory.

import { FolderOpen, Search } from "lucide-preact";
import { useState } from "preact/hooks";
import { call, url } from "../api/http";
import type { CollectionStatus, IndexStatus, Matches, Overview, Failure as Unread } from "../api/schema";
import { pauseInTyping, useGet, useLatest, useLoaded, watched } from "../state/fetched";
import { param, setParams } from "../state/route";
import { Badge, Button, Empty, Failure, Fold, Loading, Notice, SearchField } from "../ui/controls";
import { Screen } from "../ui/screen";
import { counted, duration, joined, place, plain, sentence } from "../ui/words";
import { collectionHash, collectionUrl } from "./addresses";
import { Collection } from "./collection";
import { literal, openDocument } from "./document";
import { Memory } from "./memory";

const EXCERPT = { before: 80, length: 320 };
const AT_ONCE = 20;
const MOST_RESULTS = 1000;
const STATES = {
  current: "Up to date",
  scanning: "Looking for changes",
  reading: "Reading",
  embedding: "Indexing",
  extracting: "Filling in values",
  unavailable: "Cannot be reached",
};

const index = watched<IndexStatus>("/v1/index", 3);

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
  const [wanted, setWanted] = useState({ sought, limit: AT_ONCE });
  const limit = wanted.sought === sought ? wanted.limit : AT_ONCE;
  const path = url("/v1/matches", { query: sought, limit });
  const {
    data: fresh,
    error,
    retry,
  } = useLoaded(`${version} ${path}`, async (signal) => {
    await pauseInTyping();
    return call<Matches>("GET", path, { signal });
  });
  const data = useLatest(fresh);
  if (error) return <Failure error={error} retry={retry} />;
  if (!data) return <Loading />;
  return (
    <>
      {data.notice && <Notice tone="quiet">{sentence(data.notice)}</Notice>}
      {data.results.length ? (
        <p class="faint">
          {data.total
            ? `${counted(data.total, "document")} ${data.total === 1 ? "matches" : "match"}`
            : "Nothing matches well. These come nearest."}
        </p>
      ) : (
        <Empty icon={Search} title="Nothing was found" />
      )}
      {data.results.map((hit, at) => (
        <button key={at} type="button" class="card result" onClick={() => openDocument(hit, hit.text)}>
          <span class="line">
            <strong class="grow">{place(hit)}</strong>
            <Badge tone="quiet">{hit.collection}</Badge>
          </span>
          <Excerpt text={hit.text} sought={sought} />
        </button>
      ))}
      {data.more && limit < MOST_RESULTS && (
        <Button onPress={() => setWanted({ sought, limit: Math.min(3 * limit, MOST_RESULTS) })}>Show more</Button>
      )}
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

function CollectionCard({ collection }: { collection: CollectionStatus }) {
  const { name, path, state, files, files_left, unread, failed, failures, left_out = [] } = collection;
  const { data } = useGet<Overview>(collectionUrl(name, "overview"), `${state} ${unread}`);
  const left = files_left + (collection.fields_left ?? 0);
  const textless = (data?.unread ?? []).map((source) => ({ source, cause: "" }));
  const tone = state === "current" ? "good" : state === "unavailable" ? "bad" : "busy";
  return (
    <section class="card" aria-label={name}>
      <header>
        <FolderOpen size={20} />
        <div class="grow">
          <h2>{name}</h2>
          <p class="faint">
            {joined(
              counted(files, "file"),
              left && `${left.toLocaleString()} to go`,
              collection.seconds_left && `about ${duration(collection.seconds_left)}`,
              plain(path),
            )}
          </p>
        </div>
        <Badge tone={tone}>{STATES[state]}</Badge>
      </header>
      {collection.problem && <Notice tone="bad">{sentence(collection.problem)}</Notice>}
      {failed > 0 && <Named summary={`${counted(failed, "file")} could not be read`} files={failures} total={failed} />}
      {left_out.length > 0 && (
        <Named summary={`${counted(left_out.length, "file")} read only in part`} files={left_out} total={0} />
      )}
      {unread > 0 && (
        <Named summary={`${counted(unread, "file")} without text to read`} files={textless} total={unread} />
      )}
      <div class="actions">
        <a class="button" href={collectionHash(name)}>
          Browse
        </a>
        {data?.has_fields && (
          <a class="button" href={`${collectionHash(name)}?view=table`}>
            Table of values
          </a>
        )}
      </div>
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
  const sought = param("query").trim();
  return (
    <>
      <SearchField label="Search the documents" value={param("query")} onInput={(query) => setParams({ query })} />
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
  if (tab === "collection" && collection) return <Collection key={collection} name={decodeURIComponent(collection)} />;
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
