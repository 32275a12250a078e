// The facts that the agent remembers.

import { signal } from "@preact/signals";
import { Brain, Pencil, Plus, Trash2 } from "lucide-preact";
import { useState } from "preact/hooks";
import { ApiError, call, post, url } from "../api/http";
import type { Fact, Facts } from "../api/schema";
import { mayApprove, watched } from "../state/fetched";
import { Badge, Button, Empty, Failure, Fold, Form, Loading, Notice, SearchField } from "../ui/controls";
import { closeDialog, confirmed, showDialog } from "../ui/dialog";
import { Markdown } from "../ui/markdown";
import { calendarDay, joined, plain, sentence } from "../ui/words";

const LISTED_AT_ONCE = 200;

const memory = watched<Facts>("/v1/memory", 4);
const filter = signal("");
const heading = (fact: Fact) => plain(fact.title ?? sentence(fact.name.replaceAll("-", " ")));
/** So that "wifi" finds "Wi-Fi". */
const letters = (text: string) =>
  text
    .normalize("NFKD")
    .replace(/[^\p{L}\p{N}]/gu, "")
    .toLowerCase();

function Editor({ fact, today }: { fact?: Fact; today: string }) {
  const expired = !!fact?.expires && fact.expires < today;
  const [fields, setFields] = useState({
    name: fact?.name ?? "",
    text: fact?.text ?? "",
    expires: (!expired && fact?.expires) || "",
  });
  const [clash, setClash] = useState<string | null>(null);
  const bound = (name: keyof typeof fields) => ({
    value: fields[name],
    onInput({ currentTarget }: { currentTarget: { value: string } }) {
      setFields((before) => ({ ...before, [name]: currentTarget.value }));
      if (name === "name") setClash(null);
    },
  });

  /** With `anyway`, whatever the fact says by now is replaced. */
  async function save(anyway: boolean) {
    const was = fact && !anyway ? { text: fact.text, expires: fact.expires } : undefined;
    try {
      await post("/v1/memory", {
        ...fields,
        expires: fields.expires || (fact ? "never" : null),
        replace: anyway || !!fact,
        was,
      });
    } catch (error) {
      if (error instanceof ApiError && error.status === 409) return setClash(error.message);
      throw error;
    }
    await memory.reload();
    closeDialog();
  }

  return (
    <Form class="stack" onSubmit={() => save(false)}>
      {!fact && (
        <label class="field">
          Name
          <input required placeholder="Bin day" {...bound("name")} />
        </label>
      )}
      <label class="field">
        Fact
        <textarea required rows={3} {...bound("text")} />
      </label>
      <label class="field">
        Holds until (optional)
        <input type="date" {...bound("expires")} />
      </label>
      {expired && <p class="faint">It had expired. Saving it makes it hold again.</p>}
      {clash && (
        <Notice tone="warn">
          <p>{sentence(plain(clash))}</p>
          {!fact && <p>Choose another name to keep both.</p>}
          <Button onPress={() => save(true)}>Replace it</Button>
        </Notice>
      )}
      <div class="actions end">
        <button type="submit" class="button main" disabled={clash !== null}>
          Save
        </button>
      </div>
    </Form>
  );
}

function FactCard({ fact, today }: { fact: Fact; today: string }) {
  const name = heading(fact);
  async function forget() {
    if (!(await confirmed({ title: `Forget “${name}”?`, text: "Its history goes with it.", yes: "Forget" }))) return;
    await call("DELETE", url("/v1/memory", { name: fact.name }));
    await memory.reload();
  }
  const edit = () => showDialog({ title: name, body: <Editor fact={fact} today={today} /> });
  return (
    <section class="card fact" aria-label={name}>
      <header>
        <h2 class="grow">{name}</h2>
        {fact.preference && <Badge tone="busy">Preference</Badge>}
        {fact.expires && fact.expires < today && <Badge tone="warn">Expired</Badge>}
        {mayApprove.value && (
          <div class="turn-tools">
            <Button icon={Pencil} kind="quiet" label="Edit" onPress={edit} />
            <Button icon={Trash2} kind="quiet" label="Forget" onPress={forget} />
          </div>
        )}
      </header>
      <p class="document">{plain(fact.text)}</p>
      <p class="faint">
        {joined(
          calendarDay(fact.date),
          fact.source && `from ${fact.source}`,
          fact.expires && `until ${calendarDay(fact.expires)}`,
        )}
      </p>
      {fact.history && (
        <Fold summary="What it said before">
          <Markdown text={fact.history} />
        </Fold>
      )}
    </section>
  );
}

export function Memory() {
  const { data, error } = memory.state.value;
  if (!data) return error ? <Failure error={error} retry={memory.reload} /> : <Loading />;
  const sought = filter.value.trim();
  const words = sought.split(/\s+/).map(letters);
  const facts = data.facts.filter((fact) => words.every((word) => letters(heading(fact) + fact.text).includes(word)));
  return (
    <>
      <div class="line">
        <SearchField label="Search" value={filter.value} onInput={(text) => (filter.value = text)} />
        {mayApprove.value && (
          <Button
            icon={Plus}
            kind="main"
            onPress={() => showDialog({ title: "Remember something", body: <Editor today={data.today} /> })}
          >
            Remember
          </Button>
        )}
      </div>
      {data.problems.map((problem) => (
        <Notice key={problem} tone="bad">
          {plain(problem)}
        </Notice>
      ))}
      {facts.slice(0, LISTED_AT_ONCE).map((fact) => (
        <FactCard key={fact.name} fact={fact} today={data.today} />
      ))}
      {facts.length > LISTED_AT_ONCE && <p class="faint">Search to find the other {facts.length - LISTED_AT_ONCE}.</p>}
      {!facts.length && (
        <Empty icon={Brain} title={sought ? "Nothing matches" : "Nothing is remembered yet"}>
          Add a fact here, or say “remember that…” in a chat.
        </Empty>
      )}
    </>
  );
}
