// Values as people read them.

import type { RunSummary } from "../api/schema";
import type { Mode, Place } from "../api/types";

const UNSEEN = /(?![\n\t])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu;

/** Control and reordering characters are spelt out, so that what a person approves is what they see. */
export const plain = (text: string) =>
  text.replaceAll("\r\n", "\n").replace(UNSEEN, (letter) => `\\u${letter.charCodeAt(0).toString(16).padStart(4, "0")}`);

export const counted = (count: number, word: string) => `${count.toLocaleString()} ${word}${count === 1 ? "" : "s"}`;
export const joined = (...parts: unknown[]) => parts.filter(Boolean).join(" · ");
export const sentence = (text: string) => text.charAt(0).toUpperCase() + text.slice(1);
export const baseName = (path: string) => path.slice(path.lastIndexOf("/") + 1);
export const ending = (path: string) => path.slice(path.lastIndexOf(".") + 1).toLowerCase();

const CLOCK = new Intl.DateTimeFormat([], { timeStyle: "short" });
const DAY = new Intl.DateTimeFormat([], { weekday: "short", day: "numeric", month: "short" });
const DATE = new Intl.DateTimeFormat([], { dateStyle: "medium" });

export function day(seconds: number) {
  const date = new Date(seconds * 1000);
  return (date.getFullYear() === new Date().getFullYear() ? DAY : DATE).format(date);
}

export const when = (seconds: number) => `${day(seconds)}, ${CLOCK.format(seconds * 1000)}`;

/** A day that has no time of day, given as YYYY-MM-DD. */
export const calendarDay = (text: string) => DATE.format(new Date(`${text}T12:00`));

export function duration(seconds: number) {
  return seconds < 90 ? `${Math.max(1, Math.round(seconds))} s` : `${Math.round(seconds / 60)} min`;
}

export const place = ({ source, page, line }: Place) =>
  [plain(source ?? ""), page && `page ${page}`, line && `line ${line}`].filter(Boolean).join(", ");

export type ChatMode = Mode | "ask";

export const MODES: Record<ChatMode, { name: string; about: string }> = {
  review: { name: "Review", about: "Nothing in the folder changes until you have seen it and said yes." },
  plan: { name: "Read only", about: "It can read the folder, and changes nothing." },
  manual: { name: "Ask first", about: "It asks before each step that changes anything." },
  auto: { name: "Auto apply", about: "Its changes are applied as soon as it has finished. You can undo them." },
  ask: { name: "Documents", about: "It answers from the library, and cites where it read it." },
};

export type Tone = "good" | "warn" | "bad" | "busy" | "quiet";

export function standing(run: RunSummary): { label: string; tone: Tone } {
  if (run.status === "running") return { label: "Working", tone: "busy" };
  if (run.status === "waiting") {
    const labels: Record<string, string> = {
      approval: "Asks you",
      conflict: "Conflict",
      rewound: "Rewound",
      laptop: "Awaits laptop",
    };
    return { label: labels[run.reason_code ?? ""] ?? "To review", tone: "warn" };
  }
  if (run.undone) return { label: "Undone", tone: "quiet" };
  if (run.status === "failed") return { label: "Failed", tone: "bad" };
  if (run.reason_code === "discarded") {
    return { label: run.status === "done" ? "Partly applied" : "Discarded", tone: "quiet" };
  }
  if (run.status === "cancelled") return { label: "Stopped", tone: "quiet" };
  return { label: "Done", tone: "good" };
}

/** A scratch folder is named after its run, and means nothing to a person. */
export const hasFolder = (run: RunSummary) => baseName(run.workspace) !== run.id;
export const folderName = (run: RunSummary) =>
  run.laptop?.folder ?? run.workspace_name ?? (hasFolder(run) ? run.workspace : null);

const TITLE_LETTERS = 60;

/** The given title, or else the first sentence that was asked, cut at a word. No model is asked for one. */
export function shortTitle(run: RunSummary, given?: string | null) {
  const first = run.task.trim().split(/(?<=\S{4}[.?!])\s|(?<=[。？！])|\n/, 1)[0] ?? "";
  const cut = [...first].slice(0, TITLE_LETTERS).join("");
  const short = cut === first ? first : `${cut.replace(/\s+\S{0,20}$/, "")}…`;
  return plain(given ?? run.scheduled ?? (short || "Sent files"));
}

const FAILURES: Record<string, string> = {
  max_repeats: "It kept trying the same thing, and was stopped.",
  max_steps: "It took too many steps, and was stopped.",
  max_idle_steps: "It was getting nowhere, and was stopped.",
  max_seconds: "It ran out of time.",
  max_tokens: "It used up all that it may read and write for one message.",
  max_malformed: "The model's replies could not be understood.",
  max_denials: "Too many of its steps were refused.",
  max_checks: "Its work did not pass the check.",
  max_verifications: "A second look found that its work did not hold up.",
  context_length_exceeded: "This is more than the model can take in at once.",
  invalid_request: "The model or the box refused the request.",
  model_unavailable: "The model gave no answer.",
  daily_cap: "The model's allowance for today is used up.",
  sandbox_unavailable: "The sandbox is broken, so it cannot read or change files.",
  storage: "The box could not save its work. Its disk may be full.",
  internal: "Something went wrong in the box.",
};

/** A limit's message begins with its code, for programs. */
export const withoutCode = (reason: string | null, code: string | null) =>
  sentence(plain(reason?.startsWith(`${code}: `) ? reason.slice(`${code}: `.length) : (reason ?? "")));

/** Null where the daemon's own message is the plainest that there is. */
export const failureWords = (code: string | null) => FAILURES[code ?? ""] ?? null;
