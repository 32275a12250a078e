// One collection, browsed as pictures or as a table. Its search, filters and order are in the address.

import { ArrowDownUp, Download, ImagePlus, LayoutGrid, ListFilter, Search, Table2 } from "lucide-preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { call, putFile, url } from "../api/http";
import type { Shelf, ShelfDocument } from "../api/schema";
import { ownsBox, pauseInTyping, useLatest, useLoaded } from "../state/fetched";
import { param, setParams } from "../state/route";
import { revision } from "../state/store";
import { BackLink, Button, Empty, Failure, FilePicker, Loading, Notice, Picker, SearchField } from "../ui/controls";
import { confirmed } from "../ui/dialog";
import { Screen } from "../ui/screen";
import { tell } from "../ui/toast";
import { baseName, calendarDay, counted, plain, sentence } from "../ui/words";
import { collectionUrl } from "./addresses";
import { openDocument } from "./document";
import { Thumbnail } from "./original";
import { amount, type Cell, saveCsv, Table } from "./table";
import { fieldTitle, Value } from "./values";

const AT_ONCE = 60;
const MOST_SHOWN = 3840;
const MOST_EXPORTED = 100_000;
/** And more for a large collection, which costs the box more to list. */
const REFRESH_MS = 5000;

function shelfUrl(name: string, limit: number) {
  const address = new URLSearchParams(location.hash.split("?")[1]);
  const query = new URLSearchParams({ limit: String(limit) });
  for (const [key, value] of address) {
    if (key.startsWith("by-")) query.append("only", `${key.slice(3)}=${value}`);
    else if (key !== "view") query.append(key, value);
  }
  return `${collectionUrl(name, "documents")}?${query}`;
}

async function exportCsv(name: string) {
  const { fields, documents, total } = await call<Shelf>("GET", shelfUrl(name, MOST_EXPORTED));
  if (total > documents.length) throw new Error(`At most ${counted(MOST_EXPORTED, "row")} can be saved. Use a filter.`);
  const isNumber = (field: string) => fields[field] === "number";
  const titles = Object.keys(fields).flatMap((field) => (isNumber(field) ? [field, `${field} unit`] : [field]));
  const rows = documents.map(({ source, values }): Cell[] => [
    source,
    ...Object.keys(fields).flatMap((field, at) => {
      const { value = null, unit = null } = values[at] ?? {};
      return isNumber(field) ? [value, unit] : [value];
    }),
    values.flatMap((cell) => (cell.doubt ? [cell.field] : [])).join(" "),
  ]);
  saveCsv(name, [["document", ...titles, "in doubt"], ...rows]);
}

function AddPhoto({ collection, folder }: { collection: string; folder: string }) {
  const picker = useRef<HTMLInputElement>(null);
  const [share, setShare] = useState<number | null>(null);
  async function add(files: File[]) {
    let added = 0;
    for (const file of files) {
      const path = url(collectionUrl(collection, "file"), { file_name: file.name, folder });
      const action = () => putFile(path, file, new AbortController().signal, setShare).then(() => added++);
      await action().catch((error: Error) => {
        const text = sentence(error.message);
        return confirmed({ title: `${plain(file.name)} was not added`, text, yes: "Try again", danger: false, action });
      });
    }
    setShare(null);
    if (added) tell(`Added ${counted(added, "file")} to ${plain(folder || collection)}.`);
    revision.value++;
  }
  return (
    <>
      <FilePicker input={picker} accept="image/*,application/pdf" multiple onPick={add} />
      <Button icon={ImagePlus} disabled={share !== null} onPress={() => picker.current?.click()}>
        {share === null ? "Add" : `${Math.round(100 * share)}%`}
      </Button>
    </>
  );
}

function Tile({ collection, document }: { collection: string; document: ShelfDocument }) {
  const { source, day, version, values, remark } = document;
  return (
    <button type="button" class="tile" onClick={() => openDocument({ collection, source }, null)}>
      <Thumbnail opened={{ collection, source }} version={version} />
      <strong class="clip">{plain(baseName(source))}</strong>
      <span class="faint">{remark ?? (day && calendarDay(day))}</span>
      {values
        .filter((cell) => cell.value !== null && cell.value !== day)
        .slice(0, 3)
        .map((cell) => (
          <span key={cell.field} class="clip" title={fieldTitle(cell.field)}>
            <Value cell={cell} />
          </span>
        ))}
    </button>
  );
}

function ShelfTable({ collection, shelf }: { collection: string; shelf: Shelf }) {
  const sort = param("sort");
  const columns = Object.entries({ source: "text", ...shelf.fields }).map(([name, type]) => ({
    name,
    title: name === "source" ? "Document" : fieldTitle(name),
    numeric: type === "number",
    sums: shelf.sums.filter(({ field }) => field === name).map(({ sum, unit }) => amount(sum, unit)),
  }));
  return (
    <>
      {columns.map(
        ({ name, title, sums }) =>
          sums.length > 0 && (
            <p key={name} class="narrow-only">
              <span class="faint">Sum of {title.toLowerCase()}:</span> <strong>{sums.join(" and ")}</strong>
            </p>
          ),
      )}
      <Table
        columns={columns}
        order={{ column: sort.replace(/^-/, ""), descending: sort.startsWith("-") }}
        onOrder={({ column, descending }) => setParams({ sort: (descending ? "-" : "") + column })}
      >
        {shelf.documents.map(({ source, values }) => (
          <tr key={source} class="pressable">
            <td>
              <button type="button" onClick={() => openDocument({ collection, source }, null)}>
                {plain(source)}
              </button>
            </td>
            {columns.slice(1).map(({ name, numeric }, at) => (
              <td key={name} class={numeric ? "right" : ""}>
                {values[at] && (
                  <button type="button" onClick={() => openDocument({ collection, source }, null, name)}>
                    <Value cell={values[at]} />
                  </button>
                )}
              </td>
            ))}
          </tr>
        ))}
      </Table>
      {shelf.notes.map((note) => (
        <Notice key={note} tone="quiet">
          {plain(note)}
        </Notice>
      ))}
    </>
  );
}

function Filters({ shelf }: { shelf: Shelf }) {
  const orders: [string, string][] = [
    ["", "Newest"],
    ["day", "Oldest"],
    ["source", "Name"],
    ["-source", "Name, from Z"],
  ];
  for (const field of Object.keys(shelf.fields)) {
    orders.push([field, `${fieldTitle(field)}, rising`], [`-${field}`, `${fieldTitle(field)}, falling`]);
  }
  return (
    <div class="pickers">
      <Picker
        label="Order"
        icon={ArrowDownUp}
        value={param("sort")}
        options={orders}
        onChange={(sort) => setParams({ sort })}
      />
      {Object.entries(shelf.facets).map(([name, values]) => (
        <Picker
          key={name}
          label={fieldTitle(name)}
          tone={param(`by-${name}`) ? "good" : undefined}
          value={param(`by-${name}`)}
          options={[
            ["", `Any ${fieldTitle(name).toLowerCase()}`],
            ...values.map((value) => [value, plain(value)] as const),
          ]}
          onChange={(value) => setParams({ [`by-${name}`]: value })}
        />
      ))}
      {Object.keys(shelf.fields).length > 0 && (
        <Picker
          label="Which"
          icon={ListFilter}
          tone={param("doubtful") ? "good" : undefined}
          value={param("doubtful")}
          options={Object.entries({ "": "All", true: "To check" })}
          onChange={(doubtful) => setParams({ doubtful })}
        />
      )}
    </div>
  );
}

export function Collection({ name }: { name: string }) {
  const [limit, setLimit] = useState(AT_ONCE);
  const query = param("query");
  const path = shelfUrl(name, limit);
  const { data, error, retry } = useLoaded(`${revision.value} ${path}`, async (signal) => {
    if (query) await pauseInTyping();
    return call<Shelf>("GET", path, { signal });
  });
  useEffect(() => {
    const timer = data && setInterval(() => document.hidden || retry(), REFRESH_MS + 10 * data.total);
    return () => clearInterval(timer);
  }, [data]);
  const shelf = useLatest(data);
  const asTable = param("view") === "table";
  return (
    <Screen
      name={`collection ${name}`}
      title={name}
      subtitle={shelf && counted(shelf.total, "document")}
      before={<BackLink to="#library" label="The library" />}
      actions={ownsBox.value && <AddPhoto collection={name} folder={param("by-folder")} />}
      wide
    >
      <div class="stack tight">
        <div class="line">
          <SearchField label={`Search ${name}`} value={query} onInput={(query) => setParams({ query })} />
          <Button
            icon={asTable ? LayoutGrid : Table2}
            label={asTable ? "Show pictures" : "Show a table"}
            onPress={() => setParams({ view: asTable ? "" : "table" })}
          />
          {asTable && <Button icon={Download} label="Save as CSV" onPress={() => exportCsv(name)} />}
        </div>
        {shelf && <Filters shelf={shelf} />}
      </div>
      {error && <Failure error={error} retry={retry} />}
      {!shelf && !error && <Loading />}
      {shelf?.problem && <Notice tone="bad">{sentence(plain(shelf.problem))}</Notice>}
      {shelf?.total === 0 ? (
        <Empty icon={Search} title="No documents" />
      ) : shelf && asTable ? (
        <ShelfTable collection={name} shelf={shelf} />
      ) : (
        <div class="tiles">
          {shelf?.documents.map((document) => (
            <Tile key={document.source} collection={name} document={document} />
          ))}
        </div>
      )}
      {shelf &&
        shelf.total > limit &&
        (limit < MOST_SHOWN ? (
          <Button onPress={() => setLimit(limit * 4)}>Show more ({(shelf.total - limit).toLocaleString()} left)</Button>
        ) : (
          <p class="faint">Search, or use a filter, to find the rest.</p>
        ))}
    </Screen>
  );
}
