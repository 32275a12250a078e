// The one dialog: a question that needs a yes, a line to be typed, or something to read.

import { signal } from "@preact/signals";
import { X } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { Button, Form } from "./controls";
import { Toast } from "./toast";

interface Shown {
  title: string;
  body: ComponentChildren;
  wide?: boolean;
  closed?: () => void;
}

const shown = signal<Shown | null>(null);
/** A second tap of a double tap must not answer the question that the first one raised. */
const SETTLE_MS = 400;

export function closeDialog() {
  shown.peek()?.closed?.();
  shown.value = null;
}

addEventListener("hashchange", closeDialog);

export function showDialog(dialog: Shown) {
  closeDialog();
  shown.value = dialog;
}

interface Question {
  title: string;
  text?: ComponentChildren;
  yes: string;
  danger?: boolean;
  field?: { label: string; value?: string; required?: boolean };
}

/** Resolves to what was typed, which may be nothing, or to null for a no. */
export function ask(question: Question) {
  return new Promise<string | null>((resolve) => {
    const answer = (text: string) => {
      resolve(text);
      closeDialog();
    };
    showDialog({ title: question.title, body: <Asking {...question} answer={answer} />, closed: () => resolve(null) });
  });
}

export const confirmed = async (question: Question) => (await ask({ danger: true, ...question })) !== null;

function Asking({ text, yes, danger, field, answer }: Question & { answer: (text: string) => void }) {
  const input = useRef<HTMLInputElement>(null);
  const button = useRef<HTMLButtonElement>(null);
  useLayoutEffect(() => {
    button.current?.toggleAttribute("disabled", true);
    setTimeout(() => button.current?.toggleAttribute("disabled", false), SETTLE_MS);
  }, []);
  return (
    <Form class="stack" onSubmit={() => answer(input.current?.value.trim() ?? "")}>
      {text && <div>{text}</div>}
      {field && (
        <label class="field">
          {field.label}
          <input ref={input} defaultValue={field.value} required={field.required} />
        </label>
      )}
      <div class="actions end">
        <Button onPress={closeDialog}>Cancel</Button>
        <button ref={button} type="submit" class={`button ${danger ? "danger" : "main"}`}>
          {yes}
        </button>
      </div>
    </Form>
  );
}

/** The toast goes with it, since an open dialog covers all else. */
export function Overlays() {
  const element = useRef<HTMLDialogElement>(null);
  const dialog = shown.value;
  useLayoutEffect(() => {
    if (!dialog) return element.current?.close();
    element.current?.showModal();
    element.current?.querySelector("input")?.focus();
  }, [dialog]);
  return (
    <>
      <dialog ref={element} class={dialog?.wide ? "wide" : ""} aria-label={dialog?.title} onCancel={closeDialog}>
        {dialog && (
          <>
            <header>
              <h2 class="grow">{dialog.title}</h2>
              <Button icon={X} kind="quiet" label="Close" onPress={closeDialog} />
            </header>
            <div class="body">{dialog.body}</div>
            <Toast />
          </>
        )}
      </dialog>
      {!dialog && <Toast />}
    </>
  );
}
