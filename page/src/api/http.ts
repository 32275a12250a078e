// Requests to the daemon, each with this device's key.

import { forgetKey, key } from "../state/session";
import type { BoxStatus } from "./schema";

export const UNREACHABLE = "The box cannot be reached. Is it on, and is the VPN up?";

/** `status` is 0 if no answer came. */
export class ApiError extends Error {
  constructor(
    message: string,
    readonly status = 0,
  ) {
    super(message);
  }
}

type Query = Record<string, string | number | boolean | null | undefined>;

export function url(path: string, query: Query) {
  const given = Object.entries(query).flatMap(([name, value]) => (value == null ? [] : [[name, String(value)]]));
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

export const runUrl = (id: string, rest = "") => `/v1/runs/${encodeURIComponent(id)}${rest}`;

function refusal(status: number, body: string, secret: string | null) {
  if (status === 401 && secret === key.peek()) {
    forgetKey("This device was signed out, because its key has been revoked or is no longer known to the box.");
  }
  try {
    return new ApiError(JSON.parse(body).error.message, status);
  } catch {
    return new ApiError(`The box answered ${status}.`, status);
  }
}

interface Options {
  json?: unknown;
  body?: Blob;
  signal?: AbortSignal;
  headers?: Record<string, string>;
  secret?: string;
}

export async function request(method: string, path: string, options: Options = {}) {
  const { json, signal, secret = key.peek() } = options;
  const headers = { Authorization: `Bearer ${secret}`, "Content-Type": "application/json", ...options.headers };
  const body = json === undefined ? options.body : JSON.stringify(json);
  const response = await fetch(path, { method, signal, headers, body, cache: "no-store" }).catch(unreachable);
  if (!response.ok) throw refusal(response.status, await response.text().catch(unreachable), secret);
  return response;
}

function unreachable(): never {
  throw new ApiError(UNREACHABLE);
}

const exact = (JSON as { rawJSON?: (text: string) => unknown }).rawJSON;

/** A whole number that is too long for JavaScript, such as an id in a call that waits for a yes, keeps its digits. */
export function parse(text: string) {
  if (!exact || !/\d{16}/.test(text.replace(/\.\d+/g, ""))) return JSON.parse(text);
  return JSON.parse(text, (_, value, context?: { source?: string }) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) && context?.source ? exact(context.source) : value,
  );
}

export async function call<T>(method: string, path: string, options?: Options): Promise<T> {
  return (await request(method, path, options)).text().then(parse).catch(unreachable);
}

export const post = <T>(path: string, json: unknown = {}) => call<T>("POST", path, { json });

/** A key may revoke itself, by its name. */
export async function revokeKey(secret = key.peek() ?? "") {
  const { name } = (await call<BoxStatus>("GET", "/v1/status", { secret })).key;
  await call("DELETE", url("/v1/devices", { name }), { secret });
}

/** `crypto.randomUUID` exists only over HTTPS. */
export const randomName = () =>
  Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, "0")).join("");

/** Only XMLHttpRequest tells how far an upload has got. */
export function putFile(path: string, file: File, signal: AbortSignal, progress: (share: number) => void) {
  return new Promise<void>((resolve, reject) => {
    const sending = new XMLHttpRequest();
    const secret = key.peek();
    sending.open("PUT", path);
    sending.setRequestHeader("Authorization", `Bearer ${secret}`);
    sending.upload.onprogress = (event) => progress(event.loaded / (event.total || 1));
    sending.onloadend = () => {
      if (sending.status === 200) resolve();
      else reject(sending.status ? refusal(sending.status, sending.responseText, secret) : new ApiError(UNREACHABLE));
    };
    signal.onabort = () => sending.abort();
    sending.send(file);
  });
}

export async function download(path: string, name: string) {
  save(await (await request("GET", path)).blob(), name);
}

export function save(content: BlobPart, name: string) {
  // The type keeps a browser from opening the file as a page of this origin, within reach of the key.
  const blob = new Blob([content], { type: "application/octet-stream" });
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
