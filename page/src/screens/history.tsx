// Every conversation and task run, by its latest activity.

import { signal } from "@preact/signals";
import { Folder, ListFilter, MessagesSquare, SearchX } from "lucide-preact";
import { useMemo, useRef } from "preact/hooks";
import { call, url } from "../api/http";
import type { Summary } from "../api/types";
import { boxStatus, useLoaded } from "../state/fetched";
import { byActivity, revision, takeSummaries } from "../state/store";
import { Empty, Failure, Loading, Picker, RunBadge, SearchField } from "../ui/controls";
import { Screen, useNear } from "../ui/screen";
import { folderName, joined, plain, sentence, title, when } from "../ui/words";

const TYPING_MS = 200;
const GROUP_ROWS = 40;
const ROW_PIXELS = 62;
const KINDS = { "": "All kinds", chats: "Chats", tasks: "Tasks" };
const STATUSES = {
  "": "Any state",
  running: "Working",
  waiting: "Waiting",
  done: "Done",
  failed: "Failed",
  cancelled: "Stopped",
};

interface Listing {
  query: string;
  kind: string;
  status: string;
  workspace: string;
  /** The oldest activity that has been fetched. */
  reached?: number;
  more: boolean;
  /** What the search has matched so far. */
  found: Set<string>;
}

const listing = signal<Listing>({ query: "", kind: "", status: "", workspace: "", more: true, found: new Set() });

function narrow(part: Partial<Listing>) {
  listing.value = { ...listing.value, ...part, reached: undefined, more: true, found: new Set() };
}

/** The next page or, with `again`, the first, in which a search may have new matches. */
async function fetchPage(signal: AbortSignal, again = false) {
  const { query, kind, status, workspace, reached } = listing.peek();
  if (query) await new Promise((resolve) => setTimeout(resolve, TYPING_MS));
  const filters = { status: status || null, scheduled: kind ? kind === "tasks" : null, workspace: workspace || null };
  const path = url("/v1/history", { query, ...filters, before: again ? null : reached });
  const page = await call<{ runs: Summary[]; more: boolean }>("GET", path, { signal });
  if (signal.aborted) return;
  takeSummaries(page.runs);
  const found = new Set([...listing.peek().found, ...page.runs.map((run) => run.id)]);
  const place = again ? {} : { reached: page.more ? page.runs.at(-1)?.updated : 0, more: page.more };
  listing.value = { ...listing.peek(), ...place, found };
}

function passes(run: Summary, { query, kind, status, workspace, reached, found }: Listing) {
  if (reached === undefined || run.updated < reached || (query.trim() && !found.has(run.id))) return false;
  if (kind && (kind === "tasks") !== (run.scheduled !== null)) return false;
  return (!status || run.status === status) && (!workspace || run.workspace_name === workspace);
}

/** A group that is out of sight is not laid out. Watching each row for that would itself be too slow. */
const inGroups = (runs: Summary[]) =>
  Array.from({ length: Math.ceil(runs.length / GROUP_ROWS) }, (_, at) =>
    runs.slice(at * GROUP_ROWS, (at + 1) * GROUP_ROWS),
  );

function Row({ run }: { run: Summary }) {
  return useMemo(
    () => (
      <a class="row past" href={`#chat/${run.id}`}>
        <span class="grow">
          <strong class="clip">{title(run)}</strong>
          <span class="faint clip">
            {joined(when(run.updated), run.person, run.scheduled && "Task", folderName(run), run.verdict)}
          </span>
          {run.status === "failed" && <span class="faint bad-text reason">{sentence(plain(run.reason ?? ""))}</span>}
        </span>
        <RunBadge run={run} />
      </a>
    ),
    [run],
  );
}

/** Fetches the next page when it comes near the screen. */
function More({ page }: { page: string }) {
  const element = useRef<HTMLDivElement>(null);
  const { error, retry } = useLoaded(useNear(element, 3000) ? page : null, fetchPage);
  return <div ref={element}>{error ? <Failure error={error} retry={retry} /> : <Loading />}</div>;
}

export function History() {
  const now = listing.value;
  const runs = byActivity.value.filter((run) => passes(run, now));
  const folders = (boxStatus.state.value.data?.workspaces ?? []).map((name) => [name, name] as const);
  const page = JSON.stringify([now.query, now.kind, now.status, now.workspace, now.reached]);
  const searched = now.query && now.reached !== undefined;
  useLoaded(searched ? `${revision.value} ${page}` : null, (signal) => fetchPage(signal, true));
  const narrowed = now.query || now.kind || now.status || now.workspace;
  return (
    <Screen name="history" title="History">
      <div class="stack tight">
        <SearchField label="Search the history" value={now.query} onInput={(query) => narrow({ query })} />
        <div class="pickers">
          <Picker
            label="Kind"
            icon={MessagesSquare}
            value={now.kind}
            options={Object.entries(KINDS)}
            onChange={(kind) => narrow({ kind })}
          />
          <Picker
            label="State"
            icon={ListFilter}
            value={now.status}
            options={Object.entries(STATUSES)}
            onChange={(status) => narrow({ status })}
          />
          {folders.length > 0 && (
            <Picker
              label="Folder"
              icon={Folder}
              value={now.workspace}
              options={[["", "Any folder"], ...folders]}
              onChange={(workspace) => narrow({ workspace })}
            />
          )}
        </div>
      </div>
      <div class="rows">
        {inGroups(runs).map((group, at) => (
          <div key={at} class="group" style={{ containIntrinsicHeight: `auto ${group.length * ROW_PIXELS}px` }}>
            {group.map((run) => (
              <Row key={run.id} run={run} />
            ))}
          </div>
        ))}
      </div>
      {now.more && <More key={page} page={page} />}
      {!now.more && !runs.length && (
        <Empty
          icon={narrowed ? SearchX : MessagesSquare}
          title={narrowed ? "Nothing matches" : "No conversations yet"}
        />
      )}
    </Screen>
  );
}
