// The address after the #: a section, what is open in it, and after a ? its filters.

import { computed, signal } from "@preact/signals";

export const address = signal(location.hash);

addEventListener("hashchange", () => {
  address.value = location.hash;
});

export const route = computed(() => {
  const [path = "", search] = address.value.slice(1).split("?");
  const [name, ...parts] = path.split("/");
  return { path, section: name || "chat", parts, params: new URLSearchParams(search) };
});

export const openRunId = computed(() => (route.value.section === "chat" && route.value.parts[0]) || null);

export function go(hash: string) {
  location.hash = hash;
}

export const param = (name: string) => route.value.params.get(name) ?? "";

/** An empty value takes a filter away. Back does not step through these changes. */
export function setParams(part: Record<string, string>) {
  const { path, params } = route.peek();
  const given = Object.entries({ ...Object.fromEntries(params), ...part }).filter(([, value]) => value);
  address.value = `#${path}${given.length ? `?${new URLSearchParams(given)}` : ""}`;
  history.replaceState(history.state, "", address.peek());
}
