// A document's values, each of which can be found on its page, and corrected.

import { useState } from "preact/hooks";
import { post } from "../api/http";
import type { FieldValue } from "../api/schema";
import { ownsBox } from "../state/fetched";
import { revision } from "../state/store";
import { Button, Form, Notice } from "../ui/controls";
import { plain, sentence } from "../ui/words";
import { collectionUrl } from "./addresses";
import { amount } from "./table";

export const fieldTitle = (name: string) => sentence(name.replaceAll("_", " "));

export function Value({ cell }: { cell: FieldValue }) {
  const { value, unit, lack } = cell;
  return (
    <>
      {value === null ? (
        <span class="faint">{lack}</span>
      ) : typeof value === "number" ? (
        amount(value, unit)
      ) : (
        plain(value)
      )}
      {cell.corrected && <span class="dot good" role="img" aria-label="Corrected" title="Corrected" />}
      {(cell.doubt || cell.outdated) && <span class="dot warn" role="img" aria-label="In doubt" title="In doubt" />}
    </>
  );
}

function Correction({ cell }: { cell: FieldValue }) {
  const shown = cell.value === null ? "" : `${cell.value} ${cell.unit ?? ""}`.trim();
  const [typed, setTyped] = useState<string | null>(null);
  async function save(value: string | null) {
    await post(collectionUrl(cell.collection, "fields"), { source: cell.source, field: cell.field, value });
    setTyped(null);
    revision.value++;
  }
  // An untouched form saves nothing, or a value that is not read yet would be blank for good.
  const changed = typed !== null && typed.trim() !== shown;
  return (
    <Form class="stack tight" onSubmit={() => changed && save(typed)}>
      <div class="line">
        <input aria-label="Value" value={typed ?? shown} onInput={(event) => setTyped(event.currentTarget.value)} />
        <button type="submit" class="button main" disabled={!changed}>
          Save
        </button>
      </div>
      <div class="actions">
        {cell.outdated && <Button onPress={() => save(cell.outdated ?? null)}>Use it again</Button>}
        {cell.doubt && shown && <Button onPress={() => save(shown)}>It is right</Button>}
        {cell.lack !== "none" && (
          <Button kind="quiet" onPress={() => save("")}>
            It has none
          </Button>
        )}
        {cell.corrected && (
          <Button kind="quiet" onPress={() => save(null)}>
            Use the model's
          </Button>
        )}
      </div>
    </Form>
  );
}

export function Values(props: {
  values: FieldValue[];
  field: string | null;
  onChoose: (field: string | null) => void;
}) {
  return (
    <ul class="values">
      {props.values.map((cell) => {
        const open = cell.field === props.field;
        return (
          <li key={cell.field} class={open ? "open" : ""}>
            <button
              type="button"
              class="line"
              aria-expanded={open}
              onClick={() => props.onChoose(open ? null : cell.field)}
            >
              <span class="faint grow">{fieldTitle(cell.field)}</span>
              <Value cell={cell} />
            </button>
            {open && (
              <div class="stack tight">
                {cell.outdated && (
                  <Notice tone="warn">
                    The file has changed since you corrected this to “{plain(cell.outdated)}”, so that is not used.
                  </Notice>
                )}
                {cell.doubt && <Notice tone="warn">{sentence(plain(cell.doubt))}</Notice>}
                {ownsBox.value && <Correction cell={cell} />}
              </div>
            )}
          </li>
        );
      })}
    </ul>
  );
}
