// A collection's fields as a table, in which any value can be corrected.

import { ChevronLeft, ListFilter, Search } from "lucide-preact";
import { useMemo, useRef, useState } from "preact/hooks";
import { post, url } from "../api/http";
import { boxStatus, mayApprove, watched } from "../state/fetched";
import { Button, Empty, Failure, Form, Loading, Notice, Picker, SearchField } from "../ui/controls";
import { closeDialog, showDialog } from "../ui/dialog";
import { openDocument } from "../ui/document";
import { Screen } from "../ui/screen";
import { counted, plain, sentence } from "../ui/words";

const FIRST_ROWS = 100;
const MOST_ROWS = 6400;

interface FieldValue {
  collection: string;
  source: string;
  field: string;
  value: number | string | null;
  lack: string | null;
  context: string | null;
  page: number | null;
  line: number | null;
  unit: string | null;
  doubt: string | null;
  corrected: boolean;
}

interface Table {
  rows: FieldValue[][];
  total: number;
}

export const collectionUrl = (name: string, rest: string) => `/v1/index/${encodeURIComponent(name)}/${rest}`;

function Correction({ cell, saved }: { cell: FieldValue; saved: () => Promise<void> }) {
  const input = useRef<HTMLInputElement>(null);
  const editable = mayApprove.value && !boxStatus.state.value.data?.key.person;
  async function save(value: string | null) {
    await post(collectionUrl(cell.collection, "fields"), { source: cell.source, field: cell.field, value });
    await saved();
    closeDialog();
  }
  return (
    <Form class="stack" onSubmit={() => editable && save(input.current?.value ?? "")}>
      <p class="faint">{plain(cell.source)}</p>
      {cell.context && <p class="document quoted">{plain(cell.context)}</p>}
      {cell.doubt && <Notice tone="warn">{sentence(plain(cell.doubt))}</Notice>}
      <label class="field">
        Value, or nothing if the document has none
        <input ref={input} defaultValue={String(cell.value ?? "")} readOnly={!editable} />
      </label>
      <div class="actions end">
        <Button kind="quiet" onPress={() => openDocument(cell, cell.context)}>
          Open the document
        </Button>
        {editable && cell.corrected && <Button onPress={() => save(null)}>Use the model's</Button>}
        {editable && (
          <button type="submit" class="button main">
            Save
          </button>
        )}
      </div>
    </Form>
  );
}

function Cell({ cell, saved }: { cell: FieldValue; saved: () => Promise<void> }) {
  const open = () => showDialog({ title: sentence(cell.field), body: <Correction cell={cell} saved={saved} /> });
  const digits = {
    minimumFractionDigits: cell.unit && !Number.isInteger(cell.value) ? 2 : 0,
    maximumFractionDigits: 6,
  };
  const shown = typeof cell.value === "number" ? cell.value.toLocaleString([], digits) : cell.value;
  return (
    <td>
      <button type="button" onClick={open}>
        {shown === null ? <span class="faint">{cell.lack}</span> : plain(`${shown} ${cell.unit ?? ""}`)}
        {cell.corrected && <span class="dot good" role="img" aria-label="Corrected" title="Corrected" />}
        {cell.doubt && <span class="dot warn" role="img" aria-label="In doubt" title="In doubt" />}
      </button>
    </td>
  );
}

export function Fields({ collection }: { collection: string }) {
  const [query, setQuery] = useState("");
  const [which, setWhich] = useState("all");
  const [limit, setLimit] = useState(FIRST_ROWS);
  const path = url(collectionUrl(collection, "table"), { query, doubtful: which === "doubtful", limit });
  const table = useMemo(() => watched<Table>(path, 10), [path]);
  const { data: fresh, error } = table.state.value;
  // The rows stay while a longer or a narrower table is on its way.
  const last = useRef(fresh);
  last.current = fresh ?? last.current;
  const data = last.current;
  const back = (
    <a class="button quiet icon" href="#library" aria-label="The library">
      <ChevronLeft size={22} />
    </a>
  );
  const choices = Object.entries({ all: "All", doubtful: "To check" });
  return (
    <Screen
      name={`fields ${collection}`}
      title={collection}
      subtitle={data && counted(data.total, "document")}
      before={back}
    >
      <div class="line">
        <SearchField label="Search the table" value={query} onInput={setQuery} />
        <Picker label="Which" icon={ListFilter} value={which} options={choices} onChange={setWhich} />
      </div>
      {error && <Failure error={error} retry={table.reload} />}
      {!data && !error && <Loading />}
      {data?.total === 0 && <Empty icon={Search} title="No documents" />}
      {data?.rows[0] && (
        <div class="table fields">
          <table>
            <thead>
              <tr>
                <th>Document</th>
                {data.rows[0].map(({ field }) => (
                  <th key={field}>{sentence(field)}</th>
                ))}
              </tr>
            </thead>
            <tbody>
              {data.rows.map((cells) => (
                <tr key={cells[0]?.source}>
                  <td>
                    <button
                      type="button"
                      onClick={() => openDocument({ collection, source: cells[0]?.source ?? "" }, null)}
                    >
                      {plain(cells[0]?.source ?? "")}
                    </button>
                  </td>
                  {cells.map((cell) => (
                    <Cell key={cell.field} cell={cell} saved={table.reload} />
                  ))}
                </tr>
              ))}
            </tbody>
          </table>
        </div>
      )}
      {data &&
        data.total > limit &&
        (limit < MOST_ROWS ? (
          <Button onPress={() => setLimit(limit * 4)}>Show more</Button>
        ) : (
          <p class="faint">Search to find the rest.</p>
        ))}
    </Screen>
  );
}
