// Every conversation and task run, by its latest activity.

import { signal } from "@preact/signals";
import { Folder, ListFilter, MessagesSquare, Pin, SearchX } from "lucide-preact";
import { useMemo, useRef, useState } from "preact/hooks";
import { call, url } from "../api/http";
import type { History as Page, RunSummary } from "../api/schema";
import { boxStatus, pauseInTyping, useLatest, useLoaded } from "../state/fetched";
import { param, setParams } from "../state/route";
import { byActivity, isPinned, revision, summaries, takeSummaries, title } from "../state/store";
import { Button, Empty, Failure, Loading, Picker, RunBadge, SearchField } from "../ui/controls";
import { Screen, useNear } from "../ui/screen";
import { failureWords, folderName, joined, when, withoutCode } from "../ui/words";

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

const FILTERS = ["query", "kind", "status", "workspace"] as const;
type Filters = Record<(typeof FILTERS)[number], string>;

const MATCHES_AT_ONCE = 100;
const MOST_MATCHES = 1000;

/** For each set of filters, the oldest activity that has been fetched. It is 0 once all has been. */
const reached = signal<Record<string, number>>({});

function historyUrl({ query, kind, status, workspace }: Filters, rest: { before?: number; limit?: number }) {
  const scheduled = kind ? kind === "tasks" : null;
  return url("/v1/history", { query, status: status || null, scheduled, workspace: workspace || null, ...rest });
}

function passes(run: RunSummary, { kind, status, workspace }: Filters) {
  if (kind && (kind === "tasks") !== (run.scheduled !== null)) return false;
  return (!status || run.status === status) && (!workspace || run.workspace_name === workspace);
}

/** A group that is out of sight is not laid out. Watching each row for that would itself be too slow. */
const inGroups = (runs: RunSummary[]) =>
  Array.from({ length: Math.ceil(runs.length / GROUP_ROWS) }, (_, at) =>
    runs.slice(at * GROUP_ROWS, (at + 1) * GROUP_ROWS),
  );

function Row({ run }: { run: RunSummary }) {
  const [name, pinned] = [title(run), isPinned(run)];
  return useMemo(
    () => (
      <a class="row past" href={`#chat/${run.id}`}>
        <span class="grow">
          <strong class="clip">{name}</strong>
          <span class="faint clip">
            {joined(when(run.updated), run.person, run.scheduled && "Task", folderName(run), run.verdict)}
          </span>
          {run.status === "failed" && (
            <span class="faint bad-text reason">
              {failureWords(run.reason_code) ?? withoutCode(run.reason, run.reason_code)}
            </span>
          )}
        </span>
        {pinned && <Pin size={16} class="faint" role="img" aria-label="Pinned" />}
        <RunBadge run={run} />
      </a>
    ),
    [run, name, pinned],
  );
}

function Rows({ runs }: { runs: RunSummary[] }) {
  return (
    <div class="rows">
      {inGroups(runs).map((group, at) => (
        <div key={at} class="group" style={{ containIntrinsicHeight: `auto ${group.length * ROW_PIXELS}px` }}>
          {group.map((run) => (
            <Row key={run.id} run={run} />
          ))}
        </div>
      ))}
    </div>
  );
}

/** Fetches the next page when it comes near the screen. */
function More({ filters, before }: { filters: Filters; before?: number }) {
  const element = useRef<HTMLDivElement>(null);
  const path = historyUrl(filters, { before });
  const { error, retry } = useLoaded(useNear(element, 3000) ? path : null, async (signal) => {
    const { runs, more } = await call<Page>("GET", path, { signal });
    takeSummaries(runs);
    reached.value = { ...reached.peek(), [JSON.stringify(filters)]: (more && runs.at(-1)?.updated) || 0 };
  });
  return <div ref={element}>{error ? <Failure error={error} retry={retry} /> : <Loading />}</div>;
}

function Latest({ filters }: { filters: Filters }) {
  const name = JSON.stringify(filters);
  const oldest = reached.value[name];
  const runs = byActivity.value
    .filter((run) => passes(run, filters) && (isPinned(run) || run.updated >= (oldest ?? Infinity)))
    .sort((a, b) => Number(isPinned(b)) - Number(isPinned(a)));
  const narrowed = Object.values(filters).some(Boolean);
  return (
    <>
      <Rows runs={runs} />
      {oldest !== 0 && <More key={`${name} ${oldest}`} filters={filters} before={oldest} />}
      {oldest === 0 && !runs.length && (
        <Empty
          icon={narrowed ? SearchX : MessagesSquare}
          title={narrowed ? "Nothing matches" : "No conversations yet"}
        />
      )}
    </>
  );
}

/** The best first. */
function Matches({ filters }: { filters: Filters }) {
  const [limit, setLimit] = useState(MATCHES_AT_ONCE);
  const path = historyUrl(filters, { limit });
  const { data, error, retry } = useLoaded(`${revision.value} ${path}`, async (signal) => {
    await pauseInTyping();
    const page = await call<Page>("GET", path, { signal });
    takeSummaries(page.runs);
    return page;
  });
  const page = useLatest(data);
  if (error) return <Failure error={error} retry={retry} />;
  if (!page) return <Loading />;
  if (!page.runs.length) return <Empty icon={SearchX} title="Nothing matches" />;
  return (
    <>
      <Rows runs={page.runs.flatMap((run) => summaries.value.get(run.id) ?? [])} />
      {page.more && limit < MOST_MATCHES && <Button onPress={() => setLimit(MOST_MATCHES)}>Show more</Button>}
    </>
  );
}

export function History() {
  const filters = Object.fromEntries(FILTERS.map((name) => [name, param(name)])) as Filters;
  const folders = (boxStatus.state.value.data?.workspaces ?? []).map((name) => [name, name] as const);
  return (
    <Screen name="history" title="History">
      <div class="stack tight">
        <SearchField label="Search the history" value={filters.query} onInput={(query) => setParams({ query })} />
        <div class="pickers">
          <Picker
            label="Kind"
            icon={MessagesSquare}
            value={filters.kind}
            options={Object.entries(KINDS)}
            onChange={(kind) => setParams({ kind })}
          />
          <Picker
            label="State"
            icon={ListFilter}
            value={filters.status}
            options={Object.entries(STATUSES)}
            onChange={(status) => setParams({ status })}
          />
          {folders.length > 0 && (
            <Picker
              label="Folder"
              icon={Folder}
              value={filters.workspace}
              options={[["", "Any folder"], ...folders]}
              onChange={(workspace) => setParams({ workspace })}
            />
          )}
        </div>
      </div>
      {filters.query.trim() ? <Matches filters={filters} /> : <Latest filters={{ ...filters, query: "" }} />}
    </Screen>
  );
}
