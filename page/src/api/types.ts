// What the daemon sends, as far as the page reads it.

export type Status = "running" | "waiting" | "done" | "failed" | "cancelled";
export type Mode = "plan" | "manual" | "review" | "auto";

export interface Summary {
  id: string;
  status: Status;
  reason: string | null;
  reason_code: string | null;
  task: string;
  workspace: string;
  workspace_name: string | null;
  mode: Mode;
  created: number;
  updated: number;
  parent: string | null;
  scheduled: string | null;
  checked: boolean | null;
  verdict: string | null;
  undone: boolean;
  laptop: { folder: string; key: string } | null;
  person?: string | null;
}

export interface Call {
  id: string;
  name: string;
  arguments: Record<string, unknown>;
}

export interface Change {
  path: string;
  kind: "added" | "modified" | "deleted";
  moved_from?: string;
}

export interface Place {
  source: string | null;
  collection: string | null;
  heading?: string | null;
  page?: number | null;
  line?: number | null;
}

export interface Source extends Place {
  number: number | null;
  quote: string | null;
  checked: boolean;
  problem: string | null;
}

export interface Passage extends Place {
  text: string;
}

export interface Check {
  command: string;
  passed: boolean;
  output: string;
}

export interface Verification {
  verdict: string;
  problems: string[];
}

export interface Question {
  id: number;
  call: Call;
  reason: string;
  grounds: string[];
}

export interface Spending {
  window: number;
  prompt: number;
  instructions: number;
  tools: number;
  history: number;
  results: number;
}

export interface Run extends Summary {
  key: string;
  seconds: number;
  answer: string | null;
  model: string;
  changes: Change[];
  staged: Change[];
  snapshot: number;
  sources: Source[];
  question: Question | null;
  evidence: { check: Check | null; verification: Verification | null };
  context: Spending | null;
}

export interface Asked {
  type: "asked";
  seq: number;
  at: number;
  task: string;
  files: string[];
  replaces: number | null;
  settings: { mode: Mode; ask: boolean; model: string; agent: string | null; scratch: boolean };
}

export type Step = { seq: number; at: number } & (
  | { type: "replied"; message: { content: string; reasoning: string; calls: unknown[] } }
  | { type: "consulted"; purpose: string; reply: string }
  | { type: "nudged"; text: string }
  | { type: "approval_asked" }
  | { type: "approval_answered"; allowed: boolean; reason: string | null; key: string }
  | { type: "tool_started"; call: Call; aside: boolean }
  | { type: "tool_finished"; call: Call; aside: boolean; outcome: string; output: string }
  | { type: "checked"; result: Check }
  | { type: "verified"; result: Verification }
  | { type: "delegated"; run: string; name: string; goal: string }
  | { type: "routed"; choice: { model: string; reason: string } }
  | { type: "noted"; text: string }
  | { type: "trimmed" }
  | { type: "rewound"; step: number }
  | { type: "abandoned"; reason: string }
  | { type: "answered"; answer: string; sources: Source[] }
  | { type: "files"; action: "staged" | "applied" | "discarded" | "undone" }
  | { type: "resumed"; cause: string }
  | { type: "status"; status: Status; reason: string | null; code: string | null; unfinished: string }
);

export interface Model {
  name: string;
  kind: "embedded" | "url" | "route";
  loaded: boolean;
  context: number | null;
  device: string | null;
  prompt_tokens_per_second: number | null;
  tokens_per_second: number | null;
  cache_hit_rate: number | null;
  requests: number;
  notice: string | null;
}

export interface Key {
  name: string;
  scopes: string[];
  person: string | null;
}

export interface BoxStatus {
  version: string;
  started: number;
  key: Key;
  config: { problem: string | null; needs_restart: string[] };
  default_model: string | null;
  models: Model[];
  listening: { entry: string; url: string | null; device: string | null; problem: string | null }[];
  disk: { free: number; total: number };
  memory: { free: number; total: number };
  workspaces: string[];
  agents: string[];
}

export interface Doctor {
  examined: number;
  checks: { name: string; ok: boolean; detail: string; remedy?: string | null }[];
}

export interface ReviewItem {
  path: string;
  kind: Change["kind"] | "moved";
  moved_from: string | null;
  only_moved: boolean;
  conflict: string | null;
  proposal: { name: string; prompt: string; terms: string[] } | null;
}

export interface Review {
  snapshot: number;
  items: ReviewItem[];
  holds: string[];
}

export interface Difference {
  notes: string[];
  patch: string;
  lines: string[];
  too_long: boolean;
}
