// The address after the #, as a section and what is open in it.

import { computed, signal } from "@preact/signals";

export const address = signal(location.hash);

addEventListener("hashchange", () => {
  address.value = location.hash;
});

export const route = computed(() => {
  const [name, ...parts] = address.value.slice(1).split("/");
  // The released page, and the links in notifications, say `run`.
  return { section: !name || name === "run" ? "chat" : name, parts };
});

export const openRunId = computed(() => (route.value.section === "chat" && route.value.parts[0]) || null);

export function go(hash: string) {
  location.hash = hash;
}
