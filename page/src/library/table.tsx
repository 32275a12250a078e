// A table that can be sorted by any column, with its sums, and saved as CSV.

import { ArrowDown, ArrowUp } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { save } from "../api/http";
import { plain } from "../ui/words";

export type Cell = string | number | null;

export interface Order {
  column: string;
  descending: boolean;
}

export interface Column {
  name: string;
  title: string;
  numeric: boolean;
  sums: string[];
}

export function amount(value: number, unit?: string | null) {
  const digits = {
    minimumFractionDigits: unit && !Number.isInteger(value) ? 2 : 0,
    maximumFractionDigits: 6,
  };
  return plain(`${value.toLocaleString([], digits)} ${unit ?? ""}`.trim());
}

/** A spreadsheet runs text that begins like a formula, even in quotes. An apostrophe before it keeps it text. */
function field(cell: Cell) {
  if (typeof cell !== "string") return String(cell ?? "");
  return `"${(/^[\s\p{Cc}\p{Cf}]*[=+\-@＝＋－＠]|^[\t\r\n]/u.test(cell) ? "'" : "") + cell.replaceAll('"', '""')}"`;
}

/** The mark at the start tells Excel that it is UTF-8. */
export function saveCsv(name: string, rows: Cell[][]) {
  save(`\ufeff${rows.map((row) => `${row.map(field).join(",")}\r\n`).join("")}`, `${name}.csv`);
}

export function Table(props: {
  columns: Column[];
  order: Order | null;
  onOrder: (order: Order) => void;
  children: ComponentChildren;
}) {
  const { columns, order, onOrder } = props;
  const Arrow = order?.descending ? ArrowDown : ArrowUp;
  return (
    <div class="table sortable">
      <table>
        <thead>
          <tr>
            {columns.map(({ name, title, numeric }) => {
              const sorted = order?.column === name;
              const direction = sorted ? (order.descending ? "descending" : "ascending") : undefined;
              return (
                <th key={name} class={numeric ? "right" : ""} aria-sort={direction}>
                  <button
                    type="button"
                    onClick={() => onOrder({ column: name, descending: sorted && !order.descending })}
                  >
                    {plain(title)}
                    {sorted && <Arrow size={14} />}
                  </button>
                </th>
              );
            })}
          </tr>
        </thead>
        <tbody>{props.children}</tbody>
        {columns.some(({ sums }) => sums.length) && (
          <tfoot>
            <tr>
              {columns.map(({ name, numeric, sums }, at) => (
                <td key={name} class={numeric ? "right" : ""}>
                  {sums.length ? sums.map((sum) => <div key={sum}>{sum}</div>) : at === 0 && "Sum"}
                </td>
              ))}
            </tr>
          </tfoot>
        )}
      </table>
    </div>
  );
}
