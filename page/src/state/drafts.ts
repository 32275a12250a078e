// A message that is being put together, with its files. It survives navigation and a reload, and is sent only once.

import { type Signal, signal } from "@preact/signals";
import { ApiError, call, putFile, randomName, url } from "../api/http";
import type { Run } from "../api/types";
import { kept } from "./session";

/** The daemon drops an upload after a day. */
const UPLOAD_KEPT_MS = 23 * 3600 * 1000;
const RESEND_MS = [500, 1500];

interface Saved {
  text: string;
  upload?: { name: string; began: number; files: string[] };
  /** The last request that was sent, and its `Idempotency-Key`. The same request goes under the same key again. */
  sent?: { request: string; key: string };
}

export interface Transfer {
  name: string;
  share: number;
  error?: string;
  cancel: AbortController;
}

export class Draft {
  readonly saved: Signal<Saved>;
  /** Files that are on their way, or that failed. */
  readonly transfers = signal<Transfer[]>([]);

  constructor(id: string) {
    this.saved = kept<Saved>(`draft ${id}`, { text: "" });
    if (Date.now() - (this.saved.peek().upload?.began ?? Date.now()) > UPLOAD_KEPT_MS) {
      this.change({ upload: undefined });
    }
  }

  get files() {
    return this.saved.value.upload?.files ?? [];
  }

  change(part: Partial<Saved>) {
    this.saved.value = { ...this.saved.peek(), ...part };
  }

  /** `taken` names the conversation's earlier files. Phones call every photo image.jpg, and none may replace another. */
  async attach(file: File, taken: string[]) {
    const name = freeName(file.name, [...taken, ...this.files, ...this.transfers.peek().map((each) => each.name)]);
    const cancel = new AbortController();
    const update = (part: Partial<Transfer>) => {
      this.transfers.value = this.transfers.peek().map((each) => (each.name === name ? { ...each, ...part } : each));
    };
    this.transfers.value = [...this.transfers.peek(), { name, share: 0, cancel }];
    try {
      await putFile(this.fileUrl(name), file, cancel.signal, (share) => update({ share }));
      this.setFiles([...this.files, name]);
      this.transfers.value = this.transfers.peek().filter((each) => each.name !== name);
    } catch (error) {
      update({ error: (error as Error).message });
    }
  }

  async remove(name: string) {
    const transfer = this.transfers.peek().find((each) => each.name === name);
    transfer?.cancel.abort();
    await call("DELETE", this.fileUrl(name));
    this.setFiles(this.files.filter((each) => each !== name));
    this.transfers.value = this.transfers.peek().filter((each) => each.name !== name);
  }

  async send(options: object) {
    const { text, upload, sent } = this.saved.peek();
    const body = { ...options, task: text, upload: upload?.files.length ? upload.name : undefined };
    const request = JSON.stringify(body);
    const key = sent?.request === request ? sent.key : randomName();
    this.change({ sent: { request, key } });
    const run = await startRun(body, key);
    const typedSince = this.saved.peek().text;
    this.saved.value = { text: typedSince.startsWith(text) ? typedSince.slice(text.length) : typedSince };
    return run;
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

const drafts = new Map<string, Draft>();

export function draftFor(id: string | null) {
  const name = id ?? "new";
  const draft = drafts.get(name) ?? new Draft(name);
  drafts.set(name, draft);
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
