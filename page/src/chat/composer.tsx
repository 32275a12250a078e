// Where a message is written, and files are attached.

import { ArrowUp, Camera, Paperclip, RefreshCw, Square, X } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Draft, Transfer } from "../state/drafts";
import { Button, FilePicker, Form, Notice } from "../ui/controls";
import { confirmed } from "../ui/dialog";
import { type ChatMode, plain, sentence } from "../ui/words";
import { Dictation } from "./dictation";

const SWAP_MS = 600;
const touch = matchMedia("(pointer: coarse)");

function Attachment({ draft, name, transfer }: { draft: Draft; name: string; transfer?: Transfer }) {
  return (
    <li class={`attachment ${transfer?.error ? "bad" : ""}`}>
      <div class="grow">
        <div class="clip">{plain(name)}</div>
        {transfer?.error && <div>{sentence(transfer.error)}</div>}
        {transfer && !transfer.error && <progress value={transfer.share} aria-label={`Sending ${plain(name)}`} />}
      </div>
      {transfer?.error && (
        <Button
          icon={RefreshCw}
          kind="quiet"
          label={`Retry ${plain(name)}`}
          onPress={() => draft.transfer(name, transfer.file)}
        />
      )}
      <Button icon={X} kind="quiet" label={`Remove ${plain(name)}`} onPress={() => draft.remove(name)} />
    </li>
  );
}

interface Props {
  draft: Draft;
  /** The files of the conversation's earlier messages. */
  taken: string[];
  ready: boolean;
  mode?: ChatMode;
  onSend: () => Promise<void>;
  /** Given while the run works. */
  onStop?: () => Promise<unknown>;
  children: ComponentChildren;
}

export function Composer({ draft, taken, ready, mode, onSend, onStop, children }: Props) {
  const field = useRef<HTMLTextAreaElement>(null);
  const picker = useRef<HTMLInputElement>(null);
  const camera = useRef<HTMLInputElement>(null);
  const [dragging, setDragging] = useState(false);
  const { text } = draft.saved.value;
  const transfers = draft.transfers.value;
  // Send and Stop take each other's place, and the second half of a double tap is meant for neither.
  const working = onStop !== undefined;
  const [steady, setSteady] = useState(working);
  useLayoutEffect(() => {
    const timer = setTimeout(() => setSteady(working), SWAP_MS);
    return () => clearTimeout(timer);
  }, [working]);
  const takesFiles = mode !== "ask";
  const misplaced = !takesFiles && draft.files.length > 0;
  const arriving = transfers.some((each) => !each.error);
  const sendable = ready && !(touch.matches && steady) && !onStop && !draft.isEmpty && !arriving && !misplaced;

  useLayoutEffect(() => {
    const element = field.current;
    if (!element) return;
    element.style.height = "auto";
    if (text) element.style.height = `${element.scrollHeight}px`;
  }, [text]);
  useLayoutEffect(() => {
    if (!touch.matches) field.current?.focus();
  }, []);

  function attach(files: File[], event?: Event) {
    if (files.length) event?.preventDefault();
    for (const file of files) draft.attach(file, taken);
    setDragging(false);
  }

  async function send() {
    const names = transfers.map((each) => plain(each.name)).join(", ");
    const question = { title: `Send without ${names}?`, text: "The upload failed.", yes: "Send", danger: false };
    if (!names || (await confirmed(question))) await onSend();
  }

  function onKeyDown(event: KeyboardEvent) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || touch.matches) return;
    event.preventDefault();
    field.current?.form?.requestSubmit();
  }

  return (
    <footer class="column">
      <Form class={`composer ${dragging ? "dragging" : ""}`} onSubmit={() => sendable && send()}>
        <ul class="attachments">
          {draft.files.map((name) => (
            <Attachment key={name} draft={draft} name={name} />
          ))}
          {transfers.map((transfer) => (
            <Attachment key={`sending ${transfer.name}`} draft={draft} name={transfer.name} transfer={transfer} />
          ))}
        </ul>
        {misplaced && (
          <Notice tone="warn">Documents reads only the library. To ask about a file, choose Read only.</Notice>
        )}
        <div class="typing">
          <textarea
            ref={field}
            rows={1}
            dir="auto"
            aria-label="Message"
            placeholder="Ask, or say what to do"
            value={text}
            onInput={(event) => draft.change({ text: event.currentTarget.value })}
            onKeyDown={onKeyDown}
            onPaste={(event) => attach([...(event.clipboardData?.files ?? [])], event)}
            onDragEnter={() => setDragging(true)}
            onDragLeave={() => setDragging(false)}
            onDrop={(event) => attach([...(event.dataTransfer?.files ?? [])], event)}
          />
          <Dictation draft={draft} />
          {onStop ? (
            <Button icon={Square} label="Stop" disabled={!steady} onPress={onStop} />
          ) : (
            <button type="submit" class="button main icon" aria-label="Send" title="Send" disabled={!sendable}>
              <ArrowUp size={20} />
            </button>
          )}
        </div>
        <div class="tools">
          <FilePicker input={picker} multiple onPick={attach} />
          <FilePicker input={camera} accept="image/*" capture="environment" onPick={attach} />
          {takesFiles && (
            <Button icon={Paperclip} kind="quiet" label="Attach files" onPress={() => picker.current?.click()} />
          )}
          {takesFiles && touch.matches && (
            <Button icon={Camera} kind="quiet" label="Take a photo" onPress={() => camera.current?.click()} />
          )}
          {children}
        </div>
      </Form>
    </footer>
  );
}
