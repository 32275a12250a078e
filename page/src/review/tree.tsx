// Any number of changes: what would be lost first, and then the rest, folded into their folders.

import { ChevronRight, Folder } from "lucide-preact";
import { useMemo, useState } from "preact/hooks";
import type { Item, PageReview } from "../api/schema";
import { Button } from "../ui/controls";
import { counted, plain } from "../ui/words";
import { Change, KINDS, type Seen, Tick } from "./item";
import { inFolder, type Selection, type Subject } from "./subject";

/** Up to this many are listed flat, each with its difference open. */
const FEW = 12;
const FEW_LOSSES = 100;
const ROWS_AT_ONCE = 100;

interface Branch {
  path: string;
  /** All that is in it, at any depth. */
  items: Item[];
}

interface Shared {
  subject: Subject;
  review: PageReview;
  /** Left out where there is nothing to choose. */
  selection?: Selection;
  onSeen?: (path: string, seen: Seen) => void;
}

/** The folders directly below `base`, and then its own files. A folder that holds only another is joined with it. */
function contents(items: Item[], base: string): (Branch | Item)[] {
  const folders = new Map<string, Item[]>();
  for (const item of items) {
    const path = inFolder(item) ? item.path.slice(0, item.path.indexOf("/", base.length) + 1) : "";
    if (!folders.get(path)?.push(item)) folders.set(path, [item]);
  }
  const branches = [...folders].flatMap(([path, inside]) => {
    if (!path) return [];
    const below = inside.length === 1 ? inside : contents(inside, path);
    return below.length === 1 ? below : [{ path, items: inside }];
  });
  const byPath = (a: { path: string }, b: { path: string }) => a.path.localeCompare(b.path, [], { numeric: true });
  return [...branches.sort(byPath), ...(folders.get("") ?? [])];
}

function Counts({ items }: { items: Item[] }) {
  return (
    <span class="counts">
      {Object.entries(KINDS).map(([kind, label]) => {
        const count = items.filter((item) => item.kind === kind).length;
        return (
          count > 0 && (
            <span key={kind} class={`kind ${kind}`}>{`${count.toLocaleString()} ${label.toLowerCase()}`}</span>
          )
        );
      })}
    </span>
  );
}

/** Where the moved ones come from, if that is one folder. */
function origin(items: Item[]) {
  const folders = new Set(items.flatMap(({ moved_from }) => moved_from?.replace(/[^/]*$/, "") ?? []));
  return folders.size === 1 && `from ${plain([...folders][0] || "the top folder")}`;
}

function FolderRow({ branch, base, ...shared }: Shared & { branch: Branch; base: string }) {
  const [open, setOpen] = useState(false);
  const conflicts = branch.items.filter((item) => item.conflict).length;
  return (
    <li class="change">
      <div class="change-head">
        <Tick selection={shared.selection} items={branch.items} name={`all in ${plain(branch.path)}`} />
        <button type="button" class="change-name" aria-expanded={open} onClick={() => setOpen(!open)}>
          <Folder size={16} />
          <span class="grow">
            <strong>{plain(branch.path.slice(base.length, -1))}</strong>
            <span class="remark">{origin(branch.items)}</span>
            {conflicts > 0 && <span class="remark warn">{counted(conflicts, "conflict")}</span>}
          </span>
          <Counts items={branch.items} />
          <ChevronRight size={16} class="chevron" />
        </button>
      </div>
      {open && <Rows {...shared} items={branch.items} base={branch.path} />}
    </li>
  );
}

function Rows({ items, base = "", flat, ...shared }: Shared & { items: Item[]; base?: string; flat?: boolean }) {
  const [most, setMost] = useState(ROWS_AT_ONCE);
  const rows = useMemo(() => (flat ? items : contents(items, base)), [items, base, flat]);
  const { subject, review } = shared;
  const opens = review.items.length <= (subject.of === "applied" ? 1 : FEW);
  return (
    <ul class="rows-of-changes">
      {rows
        .slice(0, most)
        .map((row) =>
          "items" in row ? (
            <FolderRow key={row.path} {...shared} branch={row} base={base} />
          ) : (
            <Change
              key={`${row.kind} ${row.path}`}
              {...shared}
              item={row}
              base={base}
              proposal={review.proposals.find(({ path }) => path === row.path)}
              startsOpen={opens && !row.only_moved && !row.loss?.copy_at}
            />
          ),
        )}
      {rows.length > most && (
        <li class="change more">
          <Button kind="quiet" onPress={() => setMost(most * 4)}>
            Show more ({(rows.length - most).toLocaleString()} left)
          </Button>
        </li>
      )}
    </ul>
  );
}

function Part({
  title,
  tone,
  items,
  flat,
  ...shared
}: Shared & { title: string | null; tone?: string; items: Item[]; flat: boolean }) {
  if (!items.length) return null;
  return (
    <section class={`changes ${tone ?? ""}`} aria-label={title ?? undefined}>
      {title && (
        <header class="change-head">
          <Tick selection={shared.selection} items={items} name={`all: ${title}`} />
          <h3 class="change-name">
            <span class="grow">{title}</span>
            <Counts items={items} />
          </h3>
        </header>
      )}
      <Rows {...shared} items={items} flat={flat} />
    </section>
  );
}

export function Tree(shared: Shared) {
  const { items } = shared.review;
  const [lost, copied, others] = useMemo(
    () => [
      items.filter(({ loss }) => loss && !loss.copy_at),
      items.filter(({ loss }) => loss?.copy_at),
      items.filter(({ loss }) => !loss),
    ],
    [items],
  );
  const many = items.length > FEW;
  const losing = others.length < items.length;
  const rest = losing ? "The rest" : items.length > 2 ? "All changes" : null;
  return (
    <>
      {many && losing && (
        <div class="change-head overall">
          <Tick selection={shared.selection} items={items} name="all changes" />
          <Counts items={items} />
        </div>
      )}
      <Part
        {...shared}
        title={shared.subject.of === "applied" ? "What was lost" : "What would be lost"}
        tone="bad"
        items={lost}
        flat={lost.length <= FEW_LOSSES}
      />
      <Part {...shared} title="A copy remains" tone="warn" items={copied} flat={copied.length <= FEW} />
      <Part {...shared} title={rest} items={others} flat={!many} />
    </>
  );
}
