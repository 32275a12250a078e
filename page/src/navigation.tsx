// A bar of sections on a phone, and on a wide screen a side panel that also lists the conversations.

import { effect, signal } from "@preact/signals";
import { BookOpen, CalendarClock, History, Inbox, MessageSquare, Pin, Server, SquarePen } from "lucide-preact";
import { boxStatus } from "./state/fetched";
import { openRunId, route } from "./state/route";
import { byActivity, isPinned, link, title, waiting } from "./state/store";
import { standing } from "./ui/words";

const MOST_RECENT = 40;
const SECTIONS = [
  ["inbox", "Inbox", Inbox],
  ["history", "History", History],
  ["library", "Library", BookOpen],
  ["tasks", "Tasks", CalendarClock],
  ["box", "Box", Server],
] as const;

/** A phone's Chat tab leads back to the conversation that was last open. */
const lastChat = signal("#chat");

effect(() => {
  if (route.value.section === "chat") lastChat.value = openRunId.value ? `#chat/${openRunId.value}` : "#chat";
});

effect(() => {
  document.title = waiting.value.length ? `(${waiting.value.length}) appliance` : "appliance";
});

function Recent() {
  const person = boxStatus.state.value.data?.key.person ?? null;
  const chats = byActivity.value
    .filter((run) => isPinned(run) || (!run.scheduled && run.person === person))
    .toSorted((a, b) => Number(isPinned(b)) - Number(isPinned(a)))
    .slice(0, MOST_RECENT);
  return (
    <nav class="recent" aria-label="Conversations">
      {chats.length > 0 && <h2>Conversations</h2>}
      {chats.map((run) => {
        const { label, tone } = standing(run);
        const marked = tone === "warn" || tone === "bad" || (tone === "busy" && link.value === "live");
        return (
          <a key={run.id} href={`#chat/${run.id}`} aria-current={run.id === openRunId.value && "page"}>
            <span class="clip grow">{title(run)}</span>
            {isPinned(run) && <Pin size={14} class="faint" role="img" aria-label="Pinned" />}
            {marked && <span class={`dot ${tone}`} role="img" aria-label={label} title={label} />}
          </a>
        );
      })}
    </nav>
  );
}

export function Navigation() {
  const { section } = route.value;
  const count = waiting.value.length;
  return (
    <aside>
      <p class="brand wide-only">
        <img src="/page/icon.svg" alt="" width={26} height={26} />
        appliance
      </p>
      <nav class="sections" aria-label="Sections">
        <a class="narrow-only" href={lastChat.value} aria-current={section === "chat" && "page"}>
          <MessageSquare size={20} />
          Chat
        </a>
        <a class="wide-only" href="#chat" aria-current={section === "chat" && !openRunId.value && "page"}>
          <SquarePen size={20} />
          New chat
        </a>
        {SECTIONS.map(([name, label, Icon]) => (
          <a key={name} href={`#${name}`} aria-current={section === name && "page"}>
            <Icon size={20} />
            {label}
            {name === "inbox" && count > 0 && <span class="count">{count}</span>}
          </a>
        ))}
      </nav>
      <Recent />
    </aside>
  );
}
