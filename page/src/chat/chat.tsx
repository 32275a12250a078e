// A new conversation, or one that goes on.

import { CornerLeftUp, Info, SearchX, SquarePen } from "lucide-preact";
import { useCallback, useMemo, useRef, useState } from "preact/hooks";
import { post, runUrl } from "../api/http";
import { Decision } from "../review/decision";
import { draftFor, startRun } from "../state/drafts";
import { boxStatus, mayContinue } from "../state/fetched";
import { go } from "../state/route";
import { conversation, summaries } from "../state/store";
import { Empty, Loading, RunBadge } from "../ui/controls";
import { confirmed, showDialog } from "../ui/dialog";
import { Screen, showEnd } from "../ui/screen";
import { folderName, joined, MODES, title } from "../ui/words";
import { asRequest, type Choices, choicesForNew, choicesOf, chooseForNew, Pickers } from "./choices";
import { Composer } from "./composer";
import { Details } from "./details";
import { type Replace, TurnView } from "./turn";

export function NewChat() {
  const draft = draftFor(null);
  const choices = choicesForNew();
  const box = boxStatus.state.value.data;

  async function send() {
    go(`chat/${(await draft.send(asRequest(choices, null))).id}`);
  }

  const footer = (
    <Composer draft={draft} taken={[]} ready={!!box} onSend={send}>
      <Pickers which={["workspace", "mode"]} choices={choices} onChange={chooseForNew} />
    </Composer>
  );
  return (
    <Screen name="chat" title="New chat" subtitle={choices.model || box?.default_model} footer={footer}>
      <div class="welcome">
        <img src="/page/icon.svg" alt="" width={56} height={56} />
        <h2>What shall we do?</h2>
        <p>
          <strong>{MODES[choices.mode].name}.</strong> {MODES[choices.mode].about}
        </p>
        <Pickers which={["model", "agent"]} choices={choices} onChange={chooseForNew} />
      </div>
    </Screen>
  );
}

/** A turn that has not changed is not drawn again, which keeps a long conversation quick. */
function KeptTurn({ run, turn, reply, replace, isLast }: Parameters<typeof TurnView>[0]) {
  return useMemo(
    () => <TurnView run={run} turn={turn} reply={reply} replace={replace} isLast={isLast} />,
    [run, turn, reply, replace, isLast],
  );
}

export function Chat({ id }: { id: string }) {
  const { state, reply, missing } = useMemo(() => conversation(id), [id]);
  const { run, turns, complete } = state.value;
  const last = complete ? turns.at(-1)?.asked : undefined;
  // A choice holds until the next message, which records it in the conversation.
  const [changed, setChanged] = useState<{ at?: number; part?: Partial<Choices> }>({});
  const part = changed.at === last?.seq ? changed.part : {};
  const choices = last && { ...choicesOf(last), ...part };
  const options = useRef({});
  options.current = choices ? asRequest(choices, id) : {};
  const name = `chat/${id}`;

  const replace: Replace = useCallback(
    async (asked, task) => {
      const text = "The changes that came of this message, and wait for your review, are dropped.";
      if (state.peek().run?.staged.length && !(await confirmed({ title: "Do it again?", text, yes: "Do it again" })))
        return;
      await startRun({ ...options.current, task, replaces: asked.seq }, `${id} replaces ${asked.seq}`);
      showEnd(name);
    },
    [id, name, state],
  );

  async function send() {
    await draftFor(id).send(options.current);
    showEnd(name);
  }

  const summary = run ?? summaries.value.get(id);
  const running = run?.status === "running";
  const steerable = !missing.value && !run?.parent && (!run || running || mayContinue(run));
  const footer = steerable && (
    <Composer
      draft={draftFor(id)}
      taken={turns.flatMap((turn) => turn.asked.files)}
      ready={!!last}
      onSend={send}
      onStop={running ? () => post(runUrl(id, "/cancel")) : undefined}
    >
      {choices && (
        <Pickers
          choices={choices}
          which={["mode", "model"]}
          onChange={(more) => setChanged({ at: last.seq, part: { ...part, ...more } })}
        />
      )}
    </Composer>
  );
  const actions = (
    <>
      {run && last ? (
        <button
          type="button"
          class="details"
          title="About this conversation"
          onClick={() => showDialog({ title: title(run), body: <Details run={run} asked={last} /> })}
        >
          <RunBadge run={run} />
          <Info size={18} class="wide-only" />
        </button>
      ) : (
        summary && <RunBadge run={summary} />
      )}
      {run?.parent && (
        <a class="button quiet icon" href={`#chat/${run.parent}`} aria-label="The conversation above">
          <CornerLeftUp size={20} />
        </a>
      )}
      <a class="button quiet icon narrow-only" href="#chat" aria-label="New chat">
        <SquarePen size={20} />
      </a>
    </>
  );
  const about =
    run &&
    last &&
    joined(folderName(run) ?? "No folder", MODES[choicesOf(last).mode].name, run.model, last.settings.agent);
  return (
    <Screen
      name={name}
      title={summary ? title(summary) : "Chat"}
      subtitle={about}
      actions={actions}
      footer={footer}
      follows
    >
      {missing.value ? (
        <Empty icon={SearchX} title="There is no such conversation">
          It may have been deleted for its age, or be someone else's.
        </Empty>
      ) : complete && run ? (
        <>
          {turns.map((turn) => (
            <KeptTurn
              key={turn.asked.seq}
              run={id}
              turn={turn}
              isLast={turn.asked === last}
              reply={running && turn.asked === last ? reply : undefined}
              replace={steerable && !(running && turn.asked === last) ? replace : undefined}
            />
          ))}
          <Decision run={run} />
          {!steerable && !run.parent && (
            <p class="faint">Its folder has no name in config.toml, so only the box itself can go on with this.</p>
          )}
        </>
      ) : (
        <Loading />
      )}
    </Screen>
  );
}
