// What can be done with a conversation, and all about it that does not fit under its title.

import { Pencil, Pin, PinOff, Trash2 } from "lucide-preact";
import { call, post, runUrl, url } from "../api/http";
import type { Asked, Run } from "../api/schema";
import { mayApprove } from "../state/fetched";
import { go } from "../state/route";
import { labels, title } from "../state/store";
import { Button } from "../ui/controls";
import { ask, closeDialog, confirmed } from "../ui/dialog";
import { duration, hasFolder, MODES, plain, when } from "../ui/words";
import { choicesOf } from "./choices";

const PARTS = ["instructions", "tools", "history", "results"] as const;

function Actions({ run }: { run: Run }) {
  const pinned = labels.value.get(run.id)?.pinned;
  const label = (part: object) => post(runUrl(run.id, "/label"), part);

  function rename() {
    const field = { label: "Title", value: title(run) };
    return ask({ title: "Rename", yes: "Save", field, action: (title) => label({ title }) });
  }

  async function remove() {
    const text = [
      "It is deleted for good, on every device.",
      run.staged.length > 0 && "The changes that wait are dropped.",
      hasFolder(run)
        ? "What it applied stays, and can no longer be undone."
        : "The files in its own folder go with it.",
    ];
    const action = () => call("DELETE", url(runUrl(run.id), { force: true }));
    const question = { title: `Delete “${title(run)}”?`, text: text.filter(Boolean).join(" "), yes: "Delete" };
    if (await confirmed({ ...question, action })) go("chat");
  }

  return (
    <div class="actions">
      <Button icon={Pencil} onPress={rename}>
        Rename
      </Button>
      <Button icon={pinned ? PinOff : Pin} onPress={() => label({ pinned: !pinned }).then(closeDialog)}>
        {pinned ? "Unpin" : "Pin"}
      </Button>
      {mayApprove.value && run.status !== "running" && (
        <Button icon={Trash2} onPress={remove}>
          Delete
        </Button>
      )}
    </div>
  );
}

export function Details({ run, asked }: { run: Run; asked: Asked }) {
  const choices = choicesOf(asked);
  const mode = MODES[choices.mode];
  const facts = {
    Folder: run.laptop?.folder ?? (hasFolder(run) ? run.workspace : "Its own, which was empty at first"),
    Mode: `${mode.name}. ${mode.about}`,
    Memory: choices.private && "Private. It reads no memory, and later chats cannot recall it.",
    Model: run.model,
    Agent: asked.settings.agent,
    Started: `${when(run.created)}, on ${run.key}`,
    "Working time": duration(run.seconds),
    "Its id, for commands": run.id,
  };
  return (
    <div class="stack">
      {!run.parent && <Actions run={run} />}
      <dl class="stack tight">
        {Object.entries(facts).map(
          ([name, value]) =>
            value && (
              <div key={name}>
                <dt class="faint">{name}</dt>
                <dd>{plain(value)}</dd>
              </div>
            ),
        )}
        {run.context && (
          <div>
            <dt class="faint">The last prompt</dt>
            <dd class="stack tight">
              {run.context.prompt.toLocaleString()} of {run.context.window.toLocaleString()} tokens
              <progress value={run.context.prompt} max={run.context.window} />
              <span class="faint">
                {PARTS.map((part) => `${part} ${run.context?.[part].toLocaleString()}`).join(" · ")}
              </span>
            </dd>
          </div>
        )}
      </dl>
    </div>
  );
}
