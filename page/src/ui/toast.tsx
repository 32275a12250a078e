// A short message at the edge of the screen.

import { signal } from "@preact/signals";
import { sentence } from "./words";

const current = signal<{ text: string; bad: boolean } | null>(null);
let timer = 0;

export function tell(text: string, bad = false) {
  current.value = { text, bad };
  clearTimeout(timer);
  timer = setTimeout(dismiss, bad ? 10_000 : 2500);
}

export const complain = (error: Error) => tell(sentence(error.message), true);

function dismiss() {
  current.value = null;
}

export function Toast() {
  const shown = current.value;
  return (
    <div class="toasts" role="alert">
      {shown && (
        <button type="button" class={`toast ${shown.bad ? "bad" : ""}`} onClick={dismiss}>
          {shown.text}
        </button>
      )}
    </div>
  );
}
