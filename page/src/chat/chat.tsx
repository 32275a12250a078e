// A new conversation, or one that goes on.

import { CornerLeftUp, Ellipsis, SearchX, SquarePen } from "lucide-preact";
import { useCallback, useEffect, useMemo, useRef, useState } from "preact/hooks";
import { post, runUrl } from "../api/http";
import type { Asked } from "../api/schema";
import { Decision } from "../review/decision";
import { type Choices, type Draft, draftFor, startRun } from "../state/drafts";
import { boxStatus, mayContinue } from "../state/fetched";
import { go } from "../state/route";
import { conversation, link, summaries, title } from "../state/store";
import { Empty, Loading, RunBadge } from "../ui/controls";
import { confirmed, showDialog } from "../ui/dialog";
import { Screen, showEnd } from "../ui/screen";
import { folderName, joined, MODES } from "../ui/words";
import { asRequest, choicesForNew, choicesOf, chooseForNew, Pickers } from "./choices";
import { Composer } from "./composer";
import { Details } from "./details";
import { type Replace, TurnView } from "./turn";

/** When the box is back in reach, a message that went out with no answer may turn out to have arrived. */
function useSettling(draft: Draft, arrived: (run: string) => void) {
  const live = link.value === "live";
  const unanswered = draft.saved.value.sent?.key;
  useEffect(() => {
    if (!live || !unanswered) return;
    const settle = () =>
      draft.settle().then(
        (run) => run && arrived(run),
        () => {},
      );
    const timer = setInterval(settle, 2000);
    settle();
    return () => clearInterval(timer);
  }, [draft, live, unanswered]);
}

/** Whatever was typed after a first message goes on to its conversation. */
function begun(run: string) {
  const { text } = draftFor(null).saved.peek();
  if (text) draftFor(run).change({ text });
  draftFor(null).change({ text: "" });
  go(`chat/${run}`);
}

export function NewChat() {
  const draft = draftFor(null);
  const choices = choicesForNew();
  const box = boxStatus.state.value.data;
  const send = () => draft.send(asRequest(choices, null)).then(begun);
  useSettling(draft, begun);

  const footer = (
    <Composer draft={draft} taken={[]} ready={!!box} mode={choices.mode} onSend={send}>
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
        {choices.private && <p>It reads no memory, and later chats cannot recall it.</p>}
        <Pickers which={["model", "agent", "private"]} choices={choices} onChange={chooseForNew} />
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
  const name = `chat/${id}`;
  const draft = draftFor(id);
  const [justSent, setJustSent] = useState<{ after?: Asked; choices?: Choices }>({});
  const choices =
    last && choicesOf(last, { ...(justSent.after === last && justSent.choices), ...draft.saved.value.choices });
  // A draft keeps the mode in which it was begun, whatever another device sends meanwhile.
  const begunIn = !draft.isEmpty && !draft.saved.value.choices?.mode && choices?.mode;
  useEffect(() => {
    if (begunIn) draft.choose({ mode: begunIn });
  }, [draft, begunIn]);
  useSettling(draft, () => showEnd(name));
  const options = useRef({});
  options.current = choices ? asRequest(choices, id) : {};

  const replace: Replace = useCallback(
    async (asked, task) => {
      const text = "The changes that came of this message, and wait for your review, are dropped.";
      if (state.peek().run?.staged.length && !(await confirmed({ title: "Do it again?", text, yes: "Do it again" })))
        return;
      await startRun({ ...options.current, task, replaces: asked.seq }, `${id} replaces ${asked.seq}`);
      draft.change({ edit: undefined, choices: draft.isEmpty ? undefined : draft.saved.peek().choices });
      showEnd(name);
    },
    [id, name, state, draft],
  );

  async function send() {
    await draft.send(options.current);
    // Until the stream brings this message, the log would give the mode of the one before.
    if (choices && state.peek().turns.at(-1)?.asked === last) setJustSent({ after: last, choices });
    showEnd(name);
  }

  const summary = missing.value ? undefined : (run ?? summaries.value.get(id));
  const running = run?.status === "running";
  const steerable = !missing.value && !run?.parent && (!run || running || mayContinue(run));
  const footer = steerable && (
    <Composer
      draft={draft}
      mode={choices?.mode}
      taken={turns.flatMap((turn) => turn.asked.files)}
      ready={!!last}
      onSend={send}
      onStop={running ? () => post(runUrl(id, "/cancel")) : undefined}
    >
      {choices && <Pickers choices={choices} which={["mode", "model"]} onChange={(part) => draft.choose(part)} />}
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
          <Ellipsis size={18} />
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
    joined(
      folderName(run) ?? "No folder",
      MODES[choices?.mode ?? run.mode].name,
      choices?.model,
      last.settings.agent,
      choices?.private && "Private",
    );
  return (
    <Screen
      name={name}
      title={summary ? title(summary) : "Chat"}
      subtitle={!missing.value && about}
      actions={!missing.value && actions}
      footer={footer}
      follows
    >
      {missing.value ? (
        <Empty icon={SearchX} title="There is no such conversation">
          It was deleted, or is someone else's.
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
