// The tables in a spreadsheet or a document. Cells are shown as written, and sorted and summed as the box reads them.

import { Download } from "lucide-preact";
import { useMemo, useState } from "preact/hooks";
import type { Sheet, Sheets as SheetList } from "../api/schema";
import { useGet } from "../state/fetched";
import { Button, Failure, Loading, Notice } from "../ui/controls";
import { baseName, counted, plain } from "../ui/words";
import { documentUrl, type Opened } from "./addresses";
import { type Order, saveCsv, Table } from "./table";

const ROWS_AT_ONCE = 200;
const collator = new Intl.Collator([], { numeric: true });

function sorted({ rows, values }: Sheet, order: Order | null) {
  if (!order) return rows;
  const key = (at: number) => values[at]?.[Number(order.column)] ?? null;
  const compare = (first: number, second: number) => {
    const [a, b] = [key(first), key(second)];
    if (a === null || b === null) return Number(a === null) - Number(b === null);
    const rising = typeof a === "number" && typeof b === "number" ? a - b : collator.compare(`${a}`, `${b}`);
    return order.descending ? -rising : rising;
  };
  return [...rows.keys()].sort(compare).map((at) => rows[at] ?? []);
}

/** A sum is written as its column is, or 1,290 would stand under 1.200,50. */
function sumOf({ rows, values }: Sheet, column: number, sum: number) {
  const cells = rows.map((row, at) => ({ written: row[column] ?? "", value: Math.abs(Number(values[at]?.[column])) }));
  const hasDecimalComma = cells.some(
    ({ written, value }) =>
      /\d[.,]\d/.test(written) && Number(written.replace(/[^\d,]/g, "").replace(",", ".")) === value,
  );
  const digits = { minimumFractionDigits: cells.some(({ value }) => value % 1) ? 2 : 0, maximumFractionDigits: 6 };
  return sum.toLocaleString(hasDecimalComma ? "de" : "en", digits);
}

function SheetView({ sheet, name }: { sheet: Sheet; name: string }) {
  const [order, setOrder] = useState<Order | null>(null);
  const [most, setMost] = useState(ROWS_AT_ONCE);
  const rows = useMemo(() => sorted(sheet, order), [sheet, order]);
  const columns = sheet.columns.map(({ title, numeric, sum, unit }, at) => ({
    name: String(at),
    title,
    numeric,
    sums: sum === null ? [] : [plain(`${sumOf(sheet, at, sum)} ${unit ?? ""}`.trim())],
  }));
  const whole = rows.length === sheet.total;

  function exportCsv() {
    const cells = sheet.rows.map((row, at) =>
      row.map((cell, column) => {
        const value = sheet.values[at]?.[column];
        return typeof value === "number" && !/^\d+$/.test(cell) && sheet.columns[column]?.sum !== null ? value : cell;
      }),
    );
    const titles = sheet.columns.map(({ title, unit }) =>
      unit && !title.includes(unit) ? `${title} (${unit})` : title,
    );
    saveCsv([name, sheet.name].filter(Boolean).join(" "), [titles, ...cells]);
  }

  return (
    <section class="stack tight">
      <div class="line">
        <h3 class="grow">
          {plain(sheet.name)} <span class="faint">{counted(sheet.total, "row")}</span>
        </h3>
        {whole && (
          <Button icon={Download} kind="quiet" onPress={exportCsv}>
            CSV
          </Button>
        )}
      </div>
      <Table columns={columns} order={order} onOrder={setOrder}>
        {rows.slice(0, most).map((row, at) => (
          <tr key={at}>
            {row.map((cell, column) => (
              <td key={column} class={columns[column]?.numeric ? "right" : ""}>
                {plain(cell)}
              </td>
            ))}
          </tr>
        ))}
      </Table>
      {rows.length > most && <Button onPress={() => setMost(most * 4)}>Show more</Button>}
      {!whole && <p class="faint">The first {counted(rows.length, "row")} are shown and sorted. The sums cover all.</p>}
      {sheet.notes.map((note) => (
        <Notice key={note} tone="quiet">
          {plain(note)}
        </Notice>
      ))}
    </section>
  );
}

export function Sheets({ opened, inText }: { opened: Opened; inText: boolean }) {
  const { data, error, retry } = useGet<SheetList>(documentUrl(opened, "sheets", { in_text: inText }));
  if (error) return <Failure error={error} retry={retry} />;
  if (!data) return <Loading />;
  const name = baseName(opened.source).replace(/\.\w+$/, "");
  return (
    <>
      {data.sheets.map((sheet, at) => (
        <SheetView key={at} sheet={sheet} name={name} />
      ))}
    </>
  );
}
