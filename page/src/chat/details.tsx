// All about a conversation that does not fit under its title.

import type { Asked, Run } from "../api/types";
import { duration, hasFolder, MODES, plain, when } from "../ui/words";
import { choicesOf } from "./choices";

const PARTS = ["instructions", "tools", "history", "results"] as const;

export function Details({ run, asked }: { run: Run; asked: Asked }) {
  const mode = MODES[choicesOf(asked).mode];
  const facts = {
    Folder: run.laptop?.folder ?? (hasFolder(run) ? run.workspace : "Its own, which was empty at first"),
    Mode: `${mode.name}. ${mode.about}`,
    Model: run.model,
    Agent: asked.settings.agent,
    Started: `${when(run.created)}, on ${run.key}`,
    "Working time": duration(run.seconds),
    "Its id, for commands": run.id,
  };
  return (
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
  );
}
