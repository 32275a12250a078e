// Written by `python -m scripts.page_types` from the daemon's OpenAPI schema.

export interface Asked {
  seq: number;
  at: number;
  type: "asked";
  task: string;
  settings: Settings;
  key: string;
  keep: string[];
  handed: unknown[] | null;
  receipt: Receipt | null;
  files: string[];
  sent_again: string[];
  replaces: number | null;
}
export interface Settings {
  workspace: string;
  workspace_name: string | null;
  scratch: boolean;
  person?: string | null;
  laptop?: LaptopFolder | null;
  mode: "plan" | "manual" | "review" | "auto";
  model: string;
  profile: string | null;
  agent: string | null;
  instructions: string;
  tools: string[] | null;
  check: string | null;
  protect: string[];
  writable: string[] | null;
  folders: string[];
  env: string | null;
  collections: string[] | null;
  memory: boolean;
  ask: boolean;
  answer_schema: {
    [k: string]: unknown;
  } | null;
  background: boolean;
  limits: Limits;
  agent_digest: string | null;
  mcp: string[] | null;
  services?: string[] | null;
  verify: boolean | string;
  sampling: Sampling;
  reply_tokens: number | null;
  attached: string[];
  outputs: string[] | null;
  report: string | null;
  schedule: Schedule | null;
  workflow: Workflow | null;
  call: ToolCall | null;
  kind: "chat" | "run" | "ask" | "task" | "delegate" | "verify" | "workflow";
  lineage: string[];
  depth: number;
  attempts?: number;
  attempt?: number;
  ceiling: string[] | null;
}
export interface LaptopFolder {
  mirror: string;
  folder: string;
  key: string;
}
export interface Limits {
  max_steps: number;
  max_idle_steps: number;
  max_seconds: number;
  max_tokens: number;
  max_repeats: number;
  max_malformed: number;
  max_denials: number;
  max_checks: number;
  max_verifications: number;
  max_depth: number;
}
export interface Sampling {
  temperature: number | null;
  top_p: number | null;
  top_k: number | null;
  min_p: number | null;
  presence_penalty: number | null;
  frequency_penalty: number | null;
  repeat_penalty?: number | null;
  seed: number | null;
}
export interface Schedule {
  name: string;
  text: string;
  digest: string;
  gathered: number;
}
export interface Workflow {
  version: number;
  description: string;
  max_steps: number | null;
  /**
   * @minItems 1
   * @maxItems 100
   */
  steps: Step[];
}
export interface Step {
  name: string;
  prompt: string | null;
  agent: string | null;
  command: string[] | null;
  model: string | null;
  schema: {
    [k: string]: unknown;
  } | null;
  options: string[] | null;
  votes: number;
  each: string | null;
  fields: {
    [k: string]: unknown;
  } | null;
  move_to: string | null;
  flatten: boolean;
  when: {
    [k: string]: string | boolean | number;
  };
  review: string | null;
  rounds: number;
  check: string | null;
  write: string | null;
}
export interface ToolCall {
  id: string;
  name: string;
  arguments: {
    [k: string]: unknown;
  };
}
export interface Receipt {
  name: string;
  request: string;
}
export interface BoxStatus {
  version: string;
  started: number;
  key: OwnKey;
  config: ConfigStatus;
  default_model: string | null;
  models: ModelStatus[];
  runs: {
    [k: string]: number;
  };
  undelivered: (string | null)[];
  listening: Listening[];
  disk: Room;
  memory: Room;
  workspaces: string[];
  agents: string[];
  workflows: string[];
}
export interface OwnKey {
  name: string;
  scopes: ("chat" | "run" | "approve" | "admin")[];
  person?: string | null;
}
export interface ConfigStatus {
  problem: string | null;
  needs_restart: string[];
}
export interface ModelStatus {
  name: string;
  title: string | null;
  kind: "embedded" | "url" | "route";
  loaded: boolean;
  context: number | null;
  device: string | null;
  dialect: string | null;
  prompt_tokens_per_second: number | null;
  tokens_per_second: number | null;
  tuning: Tuning | null;
  cache_hit_rate: number | null;
  requests: number;
  usage: Usage | null;
  notice: string | null;
}
export interface Tuning {
  state: "guessed" | "running" | "measured";
  settings: {
    [k: string]: boolean | number;
  };
  reading_gain: number | null;
  writing_gain: number | null;
}
export interface Usage {
  prompt_tokens: number;
  cached_tokens: number;
  completion_tokens: number;
}
export interface Listening {
  entry: string;
  url: string | null;
  device: string | null;
  problem: string | null;
}
export interface Room {
  free: number;
  total: number;
}
export interface Candidate {
  attempt: number;
  run: string;
  snapshot: number;
  answer: string;
  changes: Change[];
  differs: string[];
  chosen: boolean;
}
export interface Change {
  path: string;
  kind: "added" | "modified" | "deleted";
  moved_from?: string | null;
}
export interface CollectionStatus {
  name: string;
  path: string;
  state: "current" | "scanning" | "reading" | "embedding" | "extracting" | "unavailable";
  problem: string | null;
  watched: boolean;
  files: number;
  unread: number;
  chunks: number;
  files_left: number;
  chunks_left: number;
  seconds_left: number | null;
  failed: number;
  failures: Failure[];
  left_out?: Failure[];
  fields_left?: number;
}
export interface Failure {
  source: string;
  cause: string;
}
export interface DayOfUse {
  day: string;
  messages: number;
  tokens: number;
  seconds: number;
}
export interface Devices {
  devices: Key[];
  people: string[];
}
export interface Key {
  name: string;
  scopes: ("chat" | "run" | "approve" | "admin")[];
  created: number;
  revoked: number | null;
  person: string | null;
}
export interface Difference {
  patch: string;
  notes: string[];
  lines: string[];
  too_long: boolean;
}
export interface Fact {
  name: string;
  text: string;
  date: string;
  source: string | null;
  expires: string | null;
  history: string;
  title?: string | null;
  preference?: boolean;
}
export interface Facts {
  facts: Fact[];
  problems: string[];
  today: string;
}
export interface FieldValue {
  collection: string;
  source: string;
  field: string;
  value: number | string | null;
  lack: ("not read yet" | "unreadable" | "not found" | "not in the text" | "two readings" | "none") | null;
  written: string | null;
  context: string | null;
  page: number | null;
  line: number | null;
  unit: string | null;
  doubt: string | null;
  corrected: boolean;
  outdated?: string | null;
}
export interface Health {
  examined: number;
  checks: HealthCheck[];
}
export interface HealthCheck {
  name: string;
  ok: boolean;
  detail: string;
  remedy: string | null;
  effect: string | null;
}
export interface History {
  runs: RunSummary[];
  more: boolean;
}
export interface RunSummary {
  id: string;
  status: "running" | "waiting" | "done" | "failed" | "cancelled";
  reason: string | null;
  task: string;
  workspace: string;
  workspace_name: string | null;
  mode: "plan" | "manual" | "review" | "auto";
  key: string;
  created: number;
  updated: number;
  steps: number;
  seconds: number;
  parent: string | null;
  person: string | null;
  scheduled: string | null;
  checked: boolean | null;
  verdict: string | null;
  reason_code: string | null;
  laptop: LaptopFolder | null;
  undone: boolean;
  unsettled: number;
  [k: string]: unknown;
}
export interface IndexStatus {
  embedder: string | null;
  device: string | null;
  embedded: number;
  notice: string | null;
  failure: string | null;
  collections: CollectionStatus[];
}
export interface Item {
  path: string;
  kind: "deleted" | "replaced" | "moved" | "modified" | "added";
  moved_from: string | null;
  only_moved: boolean;
  folder: boolean;
  files: number;
  loss: Loss | null;
  group: number | null;
  conflict: string | null;
}
export interface Loss {
  percent: number;
  copy_at: string | null;
  searched: boolean;
}
export interface Labelled {
  run: RunSummary;
  title: string | null;
  pinned: boolean;
}
export interface LiveMessages {
  runs: RunSummary[];
  roster: Roster;
  conversation: News;
  missing: {
    [k: string]: unknown;
  };
}
export interface Roster {
  edition: string;
  labelled: Labelled[];
  ids: string[] | null;
}
export interface News {
  after: number;
  behind: boolean;
  events: (
    | Asked
    | Briefed
    | Replied
    | Consulted
    | Nudged
    | ApprovalAsked
    | ApprovalAnswered
    | ToolStarted
    | ToolFinished
    | Checked
    | Called
    | Delegated
    | Charged
    | Verified
    | Routed
    | Noted
    | Trimmed
    | Rewound
    | Abandoned
    | Answered
    | FilesSettled
    | Resumed
    | StatusChanged
    | Delta
  )[];
  run: Run | null;
  draft: Written;
}
export interface Briefed {
  seq: number;
  at: number;
  type: "briefed";
  profile: string;
  head: Message[];
  tools: ToolSpec[];
  opening: string;
  read_only: boolean;
  seen: {
    [k: string]: string;
  };
  shows: "nothing" | "names" | "text";
  lines_known: {
    [k: string]: number;
  };
  images: Image[];
}
export interface Message {
  role: "system" | "user" | "assistant" | "tool";
  content: string;
  reasoning: string;
  calls: ToolCall[];
  call_id: string | null;
  verbatim: string | null;
  images?: Image[];
}
export interface Image {
  media_type: string;
  data: string;
}
export interface ToolSpec {
  name: string;
  description: string;
  parameters: {
    [k: string]: unknown;
  };
}
export interface Replied {
  seq: number;
  at: number;
  type: "replied";
  step: number;
  message: Message;
  finish: string;
  malformed: string | null;
  usage: Usage1;
  effort: Effort | null;
  context: Spending | null;
  seconds: number;
}
export interface Usage1 {
  prompt_tokens: number;
  cached_tokens: number;
  completion_tokens: number;
}
export interface Effort {
  prompt_seconds: number;
  generation_seconds: number;
  forced_tokens: number;
  drafted_tokens: number;
  accepted_tokens: number;
  cache_source: "none" | "memory" | "disk";
  cache_miss: string | null;
}
export interface Spending {
  window: number;
  prompt: number;
  instructions: number;
  tools: number;
  history: number;
  results: number;
}
export interface Consulted {
  seq: number;
  at: number;
  type: "consulted";
  purpose: string;
  messages: Message[];
  reply: string;
  usage: Usage;
  seconds: number;
}
export interface Nudged {
  seq: number;
  at: number;
  type: "nudged";
  cause: "malformed" | "schema" | "check" | "hook" | "verifier";
  text: string;
}
export interface ApprovalAsked {
  seq: number;
  at: number;
  type: "approval_asked";
  call: ToolCall;
  reason: string;
  grounds: string[];
  relays: unknown[] | null;
}
export interface ApprovalAnswered {
  seq: number;
  at: number;
  type: "approval_answered";
  allowed: boolean;
  for_run: boolean;
  reason: string | null;
  key: string;
}
export interface ToolStarted {
  seq: number;
  at: number;
  type: "tool_started";
  call: ToolCall;
  aside: boolean;
}
export interface ToolFinished {
  seq: number;
  at: number;
  type: "tool_finished";
  call: ToolCall;
  outcome: "ok" | "error" | "invalid" | "denied" | "unknown" | "skipped";
  output: string;
  aside: boolean;
  exit_code: number | null;
  seen: {
    [k: string]: string;
  };
  noted: string | null;
  retrieved: {
    [k: string]: Passage;
  } | null;
  empty: boolean;
  digest: string | null;
  lines_known: {
    [k: string]: number;
  };
  todo: string[] | null;
  images: Image[];
  caveats: string[] | null;
  acted_outside: boolean;
  acted: string | null;
  snapshot: number;
  seconds: number;
}
export interface Passage {
  source: string;
  heading: string | null;
  page: number | null;
  line: number | null;
  collection: string;
  text: string;
  score: number;
}
export interface Checked {
  seq: number;
  at: number;
  type: "checked";
  result: CheckRecord;
  seconds: number;
}
export interface CheckRecord {
  command: string;
  passed: boolean;
  exit_code: number;
  output: string;
}
export interface Called {
  seq: number;
  at: number;
  type: "called";
  call: ToolCall;
}
export interface Delegated {
  seq: number;
  at: number;
  type: "delegated";
  run: string;
  kind: "chat" | "run" | "ask" | "task" | "delegate" | "verify" | "workflow";
  name: string;
  goal: string;
}
export interface Charged {
  seq: number;
  at: number;
  type: "charged";
  run: string;
  acted: string | null;
  steps: number;
  denials: number;
  usage: Usage2;
}
export interface Usage2 {
  prompt_tokens: number;
  cached_tokens: number;
  completion_tokens: number;
}
export interface Verified {
  seq: number;
  at: number;
  type: "verified";
  result: Verification;
}
export interface Verification {
  verdict: "confirmed" | "confirmed_with_reservations" | "unsupported";
  problems: string[];
}
export interface Routed {
  seq: number;
  at: number;
  type: "routed";
  choice: Choice;
  scope: "request" | "run" | "takeover";
}
export interface Choice {
  route: string;
  model: string;
  reason: string;
  then: string[];
  tries: number;
}
export interface Noted {
  seq: number;
  at: number;
  type: "noted";
  text: string;
  progress: Progress | null;
}
export interface Progress {
  done: number;
  total: number;
}
export interface Trimmed {
  seq: number;
  at: number;
  type: "trimmed";
  cleared: {
    [k: string]: string;
  };
  dropped: number[];
  recap: string | null;
  tokens_before: number;
  context: Spending | null;
}
export interface Rewound {
  seq: number;
  at: number;
  type: "rewound";
  step: number;
  conversation: boolean;
  snapshot: number;
}
export interface Abandoned {
  seq: number;
  at: number;
  type: "abandoned";
  reason: string;
  snapshot: number;
}
export interface Answered {
  seq: number;
  at: number;
  type: "answered";
  answer: string;
  sources: Source[];
  commands: CommandRecord[];
  candidates: Candidate[];
}
export interface Source {
  source: string | null;
  heading: string | null;
  page: number | null;
  line: number | null;
  number: number | null;
  collection: string | null;
  quote: string | null;
  checked: boolean;
  problem: string | null;
}
export interface CommandRecord {
  command: string;
  exit_code: number | null;
}
export interface FilesSettled {
  seq: number;
  at: number;
  type: "files";
  action: "staged" | "applied" | "discarded" | "undone";
  staged: Change[];
  applied: Change[];
  snapshot: number;
  errand: number | null;
  standing: Standing | null;
  account: string;
}
export interface Standing {
  staged: Summary;
  applied: Summary1;
  set_aside: number[];
}
export interface Summary {
  losses: Item[];
  counts: {
    [k: string]: number;
  };
  others: Item[];
}
export interface Summary1 {
  losses: Item[];
  counts: {
    [k: string]: number;
  };
  others: Item[];
}
export interface Resumed {
  seq: number;
  at: number;
  type: "resumed";
  cause: string;
  fresh_limits: boolean;
  unfinished: string;
}
export interface StatusChanged {
  seq: number;
  at: number;
  type: "status";
  status: "running" | "waiting" | "done" | "failed" | "cancelled";
  reason: string | null;
  code: string | null;
  unfinished: string;
  errand: Errand | null;
}
export interface Errand {
  action: "apply" | "undo";
  snapshot: number;
  paths: string[] | null;
  status: "waiting" | "done" | "failed" | "cancelled";
  reason: string | null;
  code: string | null;
  finished: boolean;
}
export interface Delta {
  seq: number;
  at: number;
  type: "delta";
  text: string;
  reasoning: boolean;
}
export interface Run {
  id: string;
  status: "running" | "waiting" | "done" | "failed" | "cancelled";
  reason: string | null;
  task: string;
  workspace: string;
  workspace_name: string | null;
  mode: "plan" | "manual" | "review" | "auto";
  key: string;
  created: number;
  updated: number;
  steps: number;
  seconds: number;
  parent: string | null;
  person: string | null;
  scheduled: string | null;
  checked: boolean | null;
  verdict: string | null;
  reason_code: string | null;
  laptop: LaptopFolder | null;
  undone: boolean;
  unsettled: number;
  seq: number;
  answer: string | null;
  data: unknown;
  model: string;
  usage: Usage;
  changes: Change[];
  staged: Change[];
  snapshot: number;
  sources: Source[];
  question: Question | null;
  evidence: Evidence;
  context: Spending | null;
  children: string[];
  candidates: Candidate[];
  account: string;
  acts: string[];
  idle: boolean;
  scratch: boolean;
  standing: Standing1;
  settled: Settled[];
  [k: string]: unknown;
}
export interface Question {
  id: number;
  call: ToolCall;
  reason: string;
  grounds: string[];
}
export interface Evidence {
  commands: CommandRecord[];
  check: CheckRecord | null;
  verification: Verification | null;
}
export interface Standing1 {
  staged: Summary;
  applied: Summary1;
  set_aside: number[];
}
export interface Settled {
  seq: number;
  at: number;
  account: string;
}
export interface Written {
  adds: boolean;
  text: string;
  reasoning: string;
}
export interface Marks {
  marks: Mark[];
}
export interface Mark {
  left: number;
  top: number;
  width: number;
  height: number;
}
export interface Matches {
  results: Passage[];
  total: number;
  more: boolean;
  notice: string | null;
}
export interface Notification {
  version: number;
  id: string;
  created: number;
  kind: "result" | "failure" | "approval" | "reminder" | "test";
  title: string;
  body: string;
  task: string | null;
  run: string | null;
  person: string | null;
  deliveries: Delivery[];
  [k: string]: unknown;
}
export interface Delivery {
  to: string;
  url_digest: string;
  state: "due" | "sent" | "failed";
  attempts: number;
  next_attempt: number;
  error: string | null;
}
export interface Overview {
  has_fields: boolean;
  unread: string[];
}
export interface PagePicture {
  jpeg: string;
  width: number;
  height: number;
  pages: number;
}
export interface PageReview {
  of: ("staged" | "applied") | number;
  snapshot: number;
  summary: Summary2;
  items: Item[];
  holds: string[];
  proposals: Proposal[];
  [k: string]: unknown;
}
export interface Summary2 {
  losses: Item[];
  counts: {
    [k: string]: number;
  };
  others: Item[];
}
export interface Proposal {
  name: string;
  path: string;
  action: "add" | "change" | "remove";
  prompt: string;
  when: string | null;
  terms: string[];
  next: number[];
  applies_itself: boolean | null;
  [k: string]: unknown;
}
export interface Sent {
  run: string | null;
}
export interface Sheet {
  name: string;
  columns: SheetColumn[];
  rows: string[][];
  values: (number | string | null)[][];
  total: number;
  notes: string[];
}
export interface SheetColumn {
  title: string;
  numeric: boolean;
  unit: string | null;
  sum: number | null;
}
export interface Sheets {
  sheets: Sheet[];
}
export interface Shelf {
  fields: {
    [k: string]: string;
  };
  facets: {
    [k: string]: string[];
  };
  documents: ShelfDocument[];
  total: number;
  sums: Sum[];
  notes: string[];
  problem: string | null;
}
export interface ShelfDocument {
  source: string;
  version: string | null;
  day: string | null;
  remark: string | null;
  values: FieldValue[];
}
export interface Sum {
  field: string;
  unit: string | null;
  sum: number;
}
export interface TaskResult {
  task: string;
  outcome: "passed" | "unchecked" | "failed" | "waiting" | "running" | "cancelled" | "skipped" | "reminded";
  started: number;
  run: string | null;
  reason: string | null;
  verdict: string | null;
}
export interface TaskStatus {
  name: string;
  person: string | null;
  prompt: string | null;
  workspace: string | null;
  mode: string | null;
  reminder: boolean;
  on_calendar: string | null;
  when: string | null;
  on_change: string[];
  timer: string;
  installed: boolean;
  paused: boolean;
  next: number | null;
  last: TaskResult | null;
  failures: number;
  missed: number | null;
  owed: OwedFile[];
  owed_count: number;
  problem: string | null;
  undelivered: string | null;
  [k: string]: unknown;
}
export interface OwedFile {
  path: string;
  since: number;
  state: "new" | "running" | "waiting" | "failed" | "declined" | "set_aside";
  failures: number;
  run: string | null;
}
