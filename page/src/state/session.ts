// This device's key, and the small things that it keeps between visits.

import { effect, signal } from "@preact/signals";

export const key = signal(localStorage.getItem("key"));

/** While a code is exchanged, the old key is not used. Its refusal would reload the page, and lose the new one. */
export const pairing = signal(false);

/** Why the device is not signed in, if it once was. */
export const signedOutBecause = sessionStorage.getItem("signed-out");

export function keepKey(secret: string) {
  localStorage.setItem("key", secret);
  sessionStorage.removeItem("signed-out");
  key.value = secret;
}

/** Loading the page afresh is the one sure way to leave nothing of this person for the next. */
export function forgetKey(reason: string) {
  if (pairing.peek()) return;
  localStorage.clear();
  sessionStorage.setItem("signed-out", reason);
  location.replace("/");
}

addEventListener("storage", () => {
  if (localStorage.getItem("key") !== key.peek()) location.replace("/");
});

/** A browser keeps about five million characters in all. */
const MOST_KEPT = 2_000_000;

/** A signal that outlives the page. */
export function kept<T>(name: string, first: T) {
  const blank = JSON.stringify(first);
  const value = signal<T>(JSON.parse(localStorage.getItem(name) ?? blank));
  effect(() => {
    const text = JSON.stringify(value.value);
    if (text === blank) localStorage.removeItem(name);
    else if (text.length < MOST_KEPT) localStorage.setItem(name, text);
  });
  return value;
}

export const theme = kept<"system" | "light" | "dark">("theme", "system");

const darkSystem = matchMedia("(prefers-color-scheme: dark)");

function applyTheme() {
  const system = darkSystem.matches ? "dark" : "light";
  document.documentElement.dataset.theme = theme.value === "system" ? system : theme.value;
}

effect(applyTheme);
darkSystem.addEventListener("change", applyTheme);
