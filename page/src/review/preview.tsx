// A version of a file that a run changed, as it would look: a picture, a document's text, or Markdown.

import { call, request } from "../api/http";
import { useLoaded } from "../state/fetched";
import { Failure, Loading } from "../ui/controls";
import { Markdown } from "../ui/markdown";
import { ending, plain } from "../ui/words";
import { type Subject, subjectUrl } from "./subject";

const NATIVE: Record<string, string> = {
  png: "png",
  jpg: "jpeg",
  jpeg: "jpeg",
  gif: "gif",
  webp: "webp",
  svg: "svg+xml",
};
const CONVERTED = ["heic", "heif", "tif", "tiff", "bmp", "avif"];
const DOCUMENTS = ["pdf", "docx", "odt", "rtf", "xlsx", "xls", "ods", "pptx", "odp", "epub"];
const MOST_BYTES = { picture: 25e6, markdown: 300e3 };

export function previewKind(path: string) {
  const kind = ending(path);
  if (Object.hasOwn(NATIVE, kind) || CONVERTED.includes(kind)) return "picture";
  return DOCUMENTS.includes(kind) ? "document" : kind === "md" ? "markdown" : null;
}

interface Version {
  subject: Subject;
  path: string;
  version: "before" | "after";
}

interface Shown {
  picture?: string;
  text?: string;
  cut?: boolean;
}

/** A data URL, since an SVG that is opened from a blob runs its scripts with this page's key in reach. */
export function dataUrl(content: Blob, type?: string) {
  return new Promise<string>((resolve) => {
    const reader = new FileReader();
    reader.onloadend = () => resolve(reader.result as string);
    reader.readAsDataURL(new Blob([content], { type: `image/${type}` }));
  });
}

async function load({ subject, path, version }: Version, signal: AbortSignal): Promise<Shown> {
  const kind = previewKind(path) ?? "document";
  if (kind === "document" || CONVERTED.includes(ending(path))) {
    const query = { path, version, picture: kind === "picture" };
    const made = await call<Shown>("GET", subjectUrl(subject, "/review/preview", query), { signal });
    return made.picture ? { picture: `data:image/jpeg;base64,${made.picture}` } : made;
  }
  const response = await request("GET", subjectUrl(subject, "/file", { path, version }), { signal });
  if (Number(response.headers.get("content-length")) > MOST_BYTES[kind]) {
    await response.body?.cancel();
    throw new Error("It is too large for a preview. Download it instead.");
  }
  return kind === "picture"
    ? { picture: await dataUrl(await response.blob(), NATIVE[ending(path)]) }
    : { text: await response.text() };
}

export function Preview(wanted: Version) {
  const { subject, path, version } = wanted;
  const identity = `${subject.run.id} ${subject.run.snapshot} ${subject.of} ${version} ${path}`;
  const { data, error, retry } = useLoaded(identity, (signal) => load(wanted, signal));
  if (error) return <Failure error={error} retry={retry} />;
  if (!data) return <Loading />;
  if (data.picture) return <img class="preview" src={data.picture} alt={plain(path)} />;
  return (
    <div class="preview">
      {ending(path) === "md" ? (
        <Markdown text={data.text ?? ""} />
      ) : (
        <div class="document">{plain(data.text ?? "")}</div>
      )}
      {data.cut && <p class="faint">The rest is in the download.</p>}
    </div>
  );
}
