// A tap that was meant for one decision must never land on another that has just taken its place.

import { computed, signal } from "@preact/signals";
import { link } from "../state/store";

const AFTER_DECISION_MS = 2000;
const AFTER_SHIFT_MS = 600;

const holds = signal(0);

/** While this is true, no button that decides anything can be pressed. */
export const held = computed(() => holds.value > 0 || link.value === "lost");

function hold(milliseconds: number) {
  holds.value++;
  setTimeout(() => holds.value--, milliseconds);
}

export const holdAfterShift = () => hold(AFTER_SHIFT_MS);

export async function decide(action: () => Promise<unknown>) {
  holds.value++;
  try {
    await action();
    hold(AFTER_DECISION_MS);
  } finally {
    holds.value--;
  }
}
