// The folder, mode, model and agent of the next message. A conversation's come from its own log, never from another's.

import { Bot, Brain, Cpu, EyeOff, Folder, ShieldCheck, Zap } from "lucide-preact";
import type { Asked } from "../api/schema";
import { type Choices, draftFor } from "../state/drafts";
import { boxStatus, mayApprove } from "../state/fetched";
import { kept } from "../state/session";
import { Picker } from "../ui/controls";
import { type ChatMode, MODES } from "../ui/words";

const lastNew = kept<Omit<Choices, "private">>("choices", { mode: "review", workspace: "", model: "", agent: "" });

const modes = () =>
  (Object.keys(MODES) as ChatMode[]).filter((mode) => mayApprove.value || !["manual", "auto"].includes(mode));

/** As they were for the last new conversation, less whatever the box no longer offers. */
export function choicesForNew(): Choices {
  const { mode, workspace, model, agent } = lastNew.value;
  const box = boxStatus.state.value.data;
  return {
    mode: modes().includes(mode) ? mode : "review",
    workspace: box?.workspaces.includes(workspace) ? workspace : "",
    model: box?.models.some(({ name }) => name === model) ? model : "",
    agent: box?.agents.includes(agent) ? agent : "",
    private: draftFor(null).saved.value.choices?.private ?? false,
  };
}

export function chooseForNew({ private: isPrivate, ...part }: Partial<Choices>) {
  lastNew.value = { ...lastNew.value, ...part };
  if (isPrivate !== undefined) draftFor(null).choose({ private: isPrivate });
}

/** Those of a conversation's last message, under what is chosen for the next. A model that has gone is not asked for. */
export function choicesOf({ settings }: Asked, chosen: Partial<Choices> = {}): Choices {
  const box = boxStatus.state.value.data;
  const model = chosen.model ?? settings.model;
  return {
    mode: chosen.mode ?? (settings.ask ? "ask" : settings.mode),
    workspace: "",
    model: !box || box.models.some(({ name }) => name === model) ? model : (box.default_model ?? ""),
    agent: "",
    private: !settings.memory,
  };
}

/** The mode is always given, so that a message is carried out in the mode that was on the screen. */
export function asRequest({ mode, workspace, model, agent, ...rest }: Choices, id: string | null) {
  return {
    ...(mode === "ask" ? { ask: true } : { mode }),
    continue: id ?? undefined,
    workspace: workspace || undefined,
    model: model || undefined,
    agent: agent || undefined,
    memory: rest.private ? false : undefined,
  };
}

const named = (names: string[]) => names.map((name) => [name, name] as const);

export function Pickers(props: {
  choices: Choices;
  which: (keyof Choices)[];
  onChange: (part: Partial<Choices>) => void;
}) {
  const { choices, which, onChange } = props;
  const box = boxStatus.state.value.data;
  if (!box) return <div class="pickers" />;
  const models = named(box.models.map(({ name }) => name));
  const automatic = choices.mode === "auto";
  return (
    <div class="pickers">
      {which.includes("workspace") && box.workspaces.length > 0 && (
        <Picker
          label="Folder"
          icon={Folder}
          value={choices.workspace}
          options={[["", choices.agent ? "The agent's folder" : "No folder"], ...named(box.workspaces)]}
          onChange={(workspace) => onChange({ workspace })}
        />
      )}
      {which.includes("mode") && (
        <Picker
          label="Mode"
          icon={automatic ? Zap : ShieldCheck}
          tone={automatic ? "warn" : undefined}
          value={choices.mode}
          options={[...new Set([...modes(), choices.mode])].map((mode) => [mode, MODES[mode].name] as const)}
          onChange={(mode) => onChange({ mode })}
        />
      )}
      {which.includes("model") && models.length > 1 && (
        <Picker
          label="Model"
          icon={Cpu}
          value={choices.model}
          options={which.includes("agent") ? [["", "Usual model"], ...models] : models}
          onChange={(model) => onChange({ model })}
        />
      )}
      {which.includes("agent") && box.agents.length > 0 && (
        <Picker
          label="Agent"
          icon={Bot}
          value={choices.agent}
          options={[["", "No agent"], ...named(box.agents)]}
          onChange={(agent) => onChange({ agent })}
        />
      )}
      {which.includes("private") && (
        <Picker
          label="Memory"
          icon={choices.private ? EyeOff : Brain}
          value={choices.private ? "private" : "usual"}
          options={Object.entries({ usual: "With memory", private: "Private" })}
          onChange={(value) => onChange({ private: value === "private" })}
        />
      )}
    </div>
  );
}
