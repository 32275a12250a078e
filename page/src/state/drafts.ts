// A message that is being put together, with its files and choices. It survives a reload, and is sent only once.

import { type Signal, signal } from "@preact/signals";
import { ApiError, call, putFile, randomName, url } from "../api/http";
import type { Run, Sent } from "../api/schema";
import type { ChatMode } from "../ui/words";
import { kept } from "./session";

/** The daemon drops an upload after a day. */
const UPLOAD_KEPT_MS = 23 * 3600 * 1000;
const RESEND_MS = [500, 1500];

export interface Choices {
  mode: ChatMode;
  workspace: string;
  model: string;
  agent: string;
  private: boolean;
}

interface Saved {
  text: string;
  choices?: Partial<Choices>;
  upload?: { name: string; began: number; files: string[] };
  /** An earlier message, by its `seq`, as it is being rewritten. */
  edit?: { of: number; text: string };
  /** A message that went out with no answer. Until the box has it, each try goes under this `Idempotency-Key`. */
  sent?: { key: string; text: string; files: string[] };
}

export interface Transfer {
  name: string;
  file: File;
  share: number;
  error?: string;
  cancel: AbortController;
}

export class Draft {
  readonly saved: Signal<Saved>;
  /** Files that are on their way, or that failed. */
  readonly transfers = signal<Transfer[]>([]);
  private sending = false;

  /** `run` is the conversation that it goes on with. */
  constructor(private readonly run: string | null) {
    this.saved = kept<Saved>(`draft ${run ?? "new"}`, { text: "" });
    if (Date.now() - (this.saved.peek().upload?.began ?? Date.now()) > UPLOAD_KEPT_MS) {
      this.change({ upload: undefined });
    }
  }

  get files() {
    return this.saved.value.upload?.files ?? [];
  }

  get isEmpty() {
    return !this.saved.value.text.trim() && !this.files.length;
  }

  change(part: Partial<Saved>) {
    this.saved.value = { ...this.saved.peek(), ...part };
  }

  choose(part: Partial<Choices>) {
    this.change({ choices: { ...this.saved.peek().choices, ...part } });
  }

  /** `taken` names the conversation's earlier files. Phones call every photo image.jpg, and none may replace another. */
  attach(file: File, taken: string[]) {
    const sending = this.transfers.peek().map((each) => each.name);
    return this.transfer(freeName(file.name, [...taken, ...this.files, ...sending]), file);
  }

  async transfer(name: string, file: File) {
    const cancel = new AbortController();
    const update = (part: Partial<Transfer>) => {
      this.transfers.value = this.transfers
        .peek()
        .map((each) => (each.cancel === cancel ? { ...each, ...part } : each));
    };
    this.endTransfer(name);
    this.transfers.value = [...this.transfers.peek(), { name, file, share: 0, cancel }];
    try {
      await putFile(this.fileUrl(name), file, cancel.signal, (share) => update({ share }));
      this.setFiles([...this.files, name]);
      this.endTransfer(name);
    } catch (error) {
      update({ error: (error as Error).message });
    }
  }

  /** A file that never arrived can be removed while the box is out of reach. */
  async remove(name: string) {
    const transfer = this.transfers.peek().find((each) => each.name === name);
    transfer?.cancel.abort();
    const removing = call("DELETE", this.fileUrl(name));
    await (transfer ? removing.catch(() => {}) : removing);
    this.setFiles(this.files.filter((each) => each !== name));
    this.endTransfer(name);
  }

  /** Resolves to the conversation's id. */
  async send(options: object) {
    const arrived = await this.settle();
    if (arrived) return arrived;
    const { text, upload, sent } = this.saved.peek();
    const key = sent?.key ?? randomName();
    this.change({ sent: { key, text, files: this.files } });
    this.sending = true;
    try {
      const { id } = await startRun(
        { ...options, task: text, upload: this.files.length ? upload?.name : undefined },
        key,
      );
      this.transfers.value = this.transfers.peek().filter((each) => !each.error);
      this.takeOutSent();
      return id;
    } finally {
      this.sending = false;
    }
  }

  /** Asks whether the message that had no answer arrived. If so it leaves the draft, and its conversation is given. */
  async settle() {
    const { sent } = this.saved.peek();
    if (!sent || this.sending) return null;
    const { run } = await call<Sent>("GET", url("/v1/sent", { idempotency_key: sent.key, run: this.run }));
    if (run && this.saved.peek().sent === sent) this.takeOutSent();
    return run;
  }

  /** What was typed or attached since stays, and so do the choices that it was made under. */
  private takeOutSent() {
    const { text, sent, upload, choices, edit } = this.saved.peek();
    const left = sent && text.startsWith(sent.text) ? text.slice(sent.text.length) : text;
    const files = this.files.filter((name) => !sent?.files.includes(name));
    this.saved.value = {
      text: left,
      edit,
      upload: upload && (files.length || this.transfers.peek().length) ? { ...upload, files } : undefined,
      choices: left.trim() || files.length ? choices : undefined,
    };
  }

  private endTransfer(name: string) {
    this.transfers.value = this.transfers.peek().filter((each) => each.name !== name);
  }

  private upload() {
    const upload = this.saved.peek().upload ?? { name: randomName(), began: Date.now(), files: [] };
    this.change({ upload });
    return upload;
  }

  private fileUrl(path: string) {
    return url(`/v1/uploads/${this.upload().name}`, { path });
  }

  private setFiles(files: string[]) {
    this.change({ upload: { ...this.upload(), files } });
  }
}

function freeName(name: string, taken: string[]) {
  let free = name;
  for (let count = 2; taken.includes(free); count++) free = name.replace(/(\.[^.]*)?$/, `-${count}$1`);
  return free;
}

const drafts = new Map<string | null, Draft>();

export function draftFor(id: string | null) {
  const draft = drafts.get(id) ?? new Draft(id);
  drafts.set(id, draft);
  return draft;
}

/** A request whose answer is lost is sent again. Under the same key, the daemon starts nothing twice. */
export async function startRun(json: object, key: string) {
  for (let tries = 0; ; tries++) {
    try {
      return await call<Run>("POST", "/v1/runs", { json, headers: { "Idempotency-Key": key } });
    } catch (error) {
      if (!(error instanceof ApiError) || error.status || tries === RESEND_MS.length) throw error;
      await new Promise((resolve) => setTimeout(resolve, RESEND_MS[tries]));
    }
  }
}
