// The small parts that every screen is made of.

import { ChevronLeft, CircleAlert, Info, type LucideIcon, Search, TriangleAlert } from "lucide-preact";
import { type ComponentChildren, type RefObject, toChildArray } from "preact";
import { useState } from "preact/hooks";
import type { RunSummary } from "../api/schema";
import { link } from "../state/store";
import { complain, tell } from "./toast";
import { sentence, standing, type Tone } from "./words";

interface ButtonProps {
  children?: ComponentChildren;
  icon?: LucideIcon;
  /** The name of a button that shows only its icon. */
  label?: string;
  kind?: "main" | "danger" | "quiet";
  disabled?: boolean;
  onPress: () => unknown;
}

/** It cannot be pressed again while its action runs, and says why if that fails. */
export function Button({ children, icon: Icon, label, kind, disabled, onPress }: ButtonProps) {
  const [busy, setBusy] = useState(false);
  async function press() {
    if (busy) return;
    setBusy(true);
    await (async () => onPress())().catch(complain);
    setBusy(false);
  }
  return (
    <button
      type="button"
      class={`button ${kind ?? ""} ${children ? "" : "icon"}`}
      aria-label={label}
      title={label}
      aria-busy={busy}
      disabled={disabled}
      onClick={press}
    >
      {Icon && <Icon size={18} />}
      {children}
    </button>
  );
}

export function Form(props: { class?: string; onSubmit: () => unknown; children: ComponentChildren }) {
  const [busy, setBusy] = useState(false);
  async function submit(event: Event) {
    event.preventDefault();
    if (busy) return;
    setBusy(true);
    await (async () => props.onSubmit())().catch(complain);
    setBusy(false);
  }
  return (
    <form class={props.class} aria-busy={busy} onSubmit={submit}>
      {props.children}
    </form>
  );
}

/** Never seen itself: a button clicks its `input`. */
export function FilePicker(props: {
  input: RefObject<HTMLInputElement | null>;
  accept?: string;
  capture?: "user" | "environment";
  multiple?: boolean;
  onPick: (files: File[]) => unknown;
}) {
  const { input, onPick, ...kinds } = props;
  function picked({ currentTarget }: { currentTarget: HTMLInputElement }) {
    onPick([...(currentTarget.files ?? [])]);
    currentTarget.value = "";
  }
  return <input ref={input} type="file" hidden {...kinds} onChange={picked} />;
}

export function BackLink({ to, label }: { to: string; label: string }) {
  return (
    <a class="button quiet icon" href={to} aria-label={label}>
      <ChevronLeft size={22} />
    </a>
  );
}

export function SearchField({
  label,
  value,
  onInput,
}: {
  label: string;
  value: string;
  onInput: (text: string) => void;
}) {
  return (
    <label class="search">
      <Search size={18} />
      <input
        type="search"
        aria-label={label}
        placeholder={label}
        maxLength={1000}
        value={value}
        onInput={(event) => onInput(event.currentTarget.value)}
      />
    </label>
  );
}

interface PickerProps<T> {
  label: string;
  icon?: LucideIcon;
  tone?: Tone;
  value: T;
  options: (readonly [T, string])[];
  onChange: (value: T) => void;
}

/** The browser's own menu, laid unseen over a pill that is only as wide as the choice. */
export function Picker<T extends string>({ label, icon: Icon, tone, value, options, onChange }: PickerProps<T>) {
  return (
    <span class={`picker ${tone ?? ""}`}>
      <span aria-hidden="true">
        {Icon && <Icon size={15} />}
        <span class="clip">{options.find(([each]) => each === value)?.[1] ?? value}</span>
      </span>
      <select aria-label={label} value={value} onChange={(event) => onChange(event.currentTarget.value as T)}>
        {options.map(([each, name]) => (
          <option key={each} value={each}>
            {name}
          </option>
        ))}
      </select>
    </span>
  );
}

/** While the box is out of reach, nothing is known to be working or well. */
export function Badge({ tone, children }: { tone: Tone; children: ComponentChildren }) {
  const unknown = link.value === "lost" && tone === "busy";
  return <span class={`badge ${unknown ? "quiet" : tone}`}>{unknown ? "Unknown" : children}</span>;
}

export function RunBadge({ run }: { run: RunSummary }) {
  const { label, tone } = standing(run);
  return <Badge tone={tone}>{label}</Badge>;
}

/** The daemon's messages put commands between backticks. */
export const withCode = (text: string) =>
  text.split(/`([^`]+)`/).map((part, at) => (at % 2 ? <code key={at}>{part}</code> : part));

export function Notice({ tone, children }: { tone: "bad" | "warn" | "quiet"; children: ComponentChildren }) {
  const Icon = { bad: CircleAlert, warn: TriangleAlert, quiet: Info }[tone];
  return (
    <div class={`notice ${tone}`}>
      <Icon size={18} />
      <div class="grow">
        {toChildArray(children).map((child) => (typeof child === "string" ? withCode(child) : child))}
      </div>
    </div>
  );
}

export function Failure({ error, retry }: { error: Error; retry?: () => unknown }) {
  return (
    <Notice tone="bad">
      <p>{withCode(sentence(error.message))}</p>
      {retry && <Button onPress={retry}>Try again</Button>}
    </Notice>
  );
}

export const Loading = () => <p class="loading">Loading…</p>;

export function Empty({
  icon: Icon,
  title,
  children,
}: {
  icon: LucideIcon;
  title: string;
  children?: ComponentChildren;
}) {
  return (
    <div class="empty">
      <Icon size={28} />
      <h2>{title}</h2>
      <p>{children}</p>
    </div>
  );
}

/** What is inside is not built until it is opened. */
export function Fold(props: {
  summary: ComponentChildren;
  class?: string;
  open?: boolean;
  children: ComponentChildren;
}) {
  const [chosen, setChosen] = useState<boolean | null>(null);
  const open = chosen ?? props.open ?? false;
  return (
    <details
      class={`fold ${props.class ?? ""}`}
      open={open}
      onToggle={(event) => event.currentTarget.open !== open && setChosen(!open)}
    >
      <summary>{props.summary}</summary>
      {open && props.children}
    </details>
  );
}

/** `navigator.clipboard` exists only over HTTPS. */
export function copy(text: string) {
  const focused = document.activeElement as HTMLElement | null;
  const field = Object.assign(document.createElement("textarea"), { value: text, readOnly: true, className: "unseen" });
  (document.querySelector("dialog[open]") ?? document.body).append(field);
  field.select();
  const copied = document.execCommand("copy");
  field.remove();
  focused?.focus();
  tell(copied ? "Copied." : "This browser did not allow the copy.");
}
