// What keeps the box from working, on every screen.

import { computed } from "@preact/signals";
import { TriangleAlert, WifiOff } from "lucide-preact";
import type { Model } from "../api/types";
import { boxStatus, doctor } from "../state/fetched";
import { link } from "../state/store";
import type { Tone } from "./words";

export function modelStanding(model: Model): { label: string; tone: Tone } {
  if (link.value === "lost") return { label: "Unknown", tone: "quiet" };
  if (model.loaded) return model.requests ? { label: "Working", tone: "busy" } : { label: "Ready", tone: "good" };
  if (model.kind === "url") return { label: "Not answering", tone: "bad" };
  if (model.requests) return { label: "Loading", tone: "busy" };
  return model.notice ? { label: "Not loaded", tone: "bad" } : { label: "Asleep", tone: "quiet" };
}

export const trouble = computed(() => {
  const status = boxStatus.state.value.data;
  const model = status?.models.find(({ name }) => name === status.default_model);
  if (doctor.state.value.data?.checks.some(({ name, ok }) => name === "sandbox" && !ok)) {
    return "The sandbox is broken, so the agent cannot read or change files.";
  }
  if (status && !model) return "The box has no model.";
  if (model && modelStanding(model).tone === "bad") {
    return `The model ${model.name} is ${modelStanding(model).label.toLowerCase()}.`;
  }
  return status?.config.problem ? "The last edit to the box's settings was refused." : null;
});

export function Troubles() {
  const problem = trouble.value;
  return (
    <div role="status">
      {link.value === "lost" ? (
        <p class="banner">
          <WifiOff size={16} />
          The box cannot be reached, so this may be out of date. Trying again…
        </p>
      ) : (
        problem && (
          <a class="banner" href="#box">
            <TriangleAlert size={16} />
            {problem}
          </a>
        )
      )}
    </div>
  );
}
