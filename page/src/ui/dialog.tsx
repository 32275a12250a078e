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

// An open dialog has an entry in the history, so that Back closes it and stays on the screen.
let goingBack: { promise: Promise<void>; resolve?: () => void } | null = null;

function dismiss() {
  shown.peek()?.closed?.();
  shown.value = null;
}

function addEntry() {
  if (shown.peek() && !goingBack && !history.state?.dialog) history.pushState({ dialog: true }, "");
}

addEventListener("hashchange", dismiss);
addEventListener("popstate", () => {
  if (!goingBack) return dismiss();
  goingBack.resolve?.();
  goingBack = null;
  addEntry();
});

/** Resolves once its entry has left the history, and so the address may be changed. */
export async function closeDialog() {
  if (shown.peek() && !goingBack && history.state?.dialog) {
    let resolve: (() => void) | undefined;
    goingBack = { promise: new Promise((done) => (resolve = done)), resolve };
    history.back();
  }
  dismiss();
  await goingBack?.promise;
}

export function showDialog(dialog: Shown) {
  dismiss();
  shown.value = dialog;
  addEntry();
}

interface Question {
  title: string;
  text?: ComponentChildren;
  yes: string;
  danger?: boolean;
  field?: { label: string; value?: string; required?: boolean };
  /** Carried out while the dialog is still open, so that what was typed is not lost if it fails. */
  action?: (text: string) => Promise<unknown>;
}

/** Resolves to whether the answer was yes. */
export function ask(question: Question) {
  return new Promise<boolean>((resolve) => {
    let answered = false;
    async function answer(text: string) {
      await question.action?.(text);
      answered = true;
      if (shown.peek()?.body === body) await closeDialog();
      resolve(true);
    }
    const body = <Asking {...question} answer={answer} />;
    showDialog({ title: question.title, body, closed: () => answered || resolve(false) });
  });
}

export const confirmed = (question: Question) => ask({ danger: true, ...question });

function Asking({ text, yes, danger, field, answer }: Question & { answer: (text: string) => unknown }) {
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
    element.current?.querySelector<HTMLElement>(".field input")?.focus();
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
            <div class="body" key={dialog}>
              {dialog.body}
            </div>
            <Toast />
          </>
        )}
      </dialog>
      {!dialog && <Toast />}
    </>
  );
}
