// A scan, a photo or a PDF as it looks: small in a list, or a page at a time with a place marked.

import { ChevronLeft, ChevronRight, FileText } from "lucide-preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { call } from "../api/http";
import type { Marks, PagePicture } from "../api/schema";
import { useGet, useLatest, useLoaded } from "../state/fetched";
import { Button, Failure, Loading } from "../ui/controls";
import { useNear } from "../ui/screen";
import { ending, plain } from "../ui/words";
import { documentUrl, type Opened } from "./addresses";

const PICTURED = "pdf jpg jpeg jfif png heic heif avif webp tif tiff bmp gif".split(" ");
const MOST_KEPT = 500;

export const isPictured = (source: string) => PICTURED.includes(ending(source));
const source = ({ jpeg }: PagePicture) => `data:image/jpeg;base64,${jpeg}`;

/** A browser has only six connections to the box, and thumbnails may take two. */
const lanes: Promise<unknown>[] = [Promise.resolve(), Promise.resolve()];
const thumbnails = new Map<string, string>();

function loadThumbnail(path: string, name: string, signal: AbortSignal) {
  const loading = (lanes.shift() as Promise<unknown>).then(async () => {
    const picture = source(await call<PagePicture>("GET", path, { signal }));
    thumbnails.set(name, picture);
    if (thumbnails.size > MOST_KEPT) thumbnails.delete(thumbnails.keys().next().value as string);
    return picture;
  });
  lanes.push(loading.catch(() => {}));
  return loading;
}

export function Thumbnail({ opened, version }: { opened: Opened; version: string | null }) {
  const element = useRef<HTMLSpanElement>(null);
  const path = documentUrl(opened, "picture", { small: true });
  const name = `${version} ${path}`;
  const wanted = useNear(element, 300) && isPictured(opened.source) && !thumbnails.has(name);
  const { data } = useLoaded(wanted ? name : null, (signal) => loadThumbnail(path, name, signal));
  const picture = thumbnails.get(name) ?? data;
  return (
    <span ref={element} class="thumbnail">
      {picture ? (
        <img src={picture} alt="" />
      ) : (
        <>
          <FileText size={28} />
          {opened.source.includes(".") && plain(ending(opened.source).slice(0, 6).toUpperCase())}
        </>
      )}
    </span>
  );
}

export interface Mark {
  page?: number | null;
  line?: number | null;
  /** A passage, or the line that holds `value`. */
  quote: string | null;
  value?: string | null;
}

const percent = (share: number) => `${100 * share}%`;

export function Original({ opened, mark }: { opened: Opened; mark: Mark }) {
  const [turned, setTurned] = useState<{ from?: Mark; page?: number }>({});
  const [zoomed, setZoomed] = useState(false);
  const page = (turned.from === mark && turned.page) || mark.page || 1;
  const sought = page === (mark.page || 1) && mark.quote;
  const { data, error, retry } = useGet<PagePicture>(documentUrl(opened, "picture", { page }));
  const query = { page, quote: mark.quote?.slice(0, 1000), value: mark.value };
  const found = useGet<Marks>(sought && data ? documentUrl(opened, "marks", query) : null);
  const marks = found.data?.marks;
  const shown = useLatest(data);
  const sheet = useRef<HTMLButtonElement>(null);
  useEffect(() => {
    if (marks) sheet.current?.querySelector("mark")?.scrollIntoView({ block: "center", inline: "center" });
  }, [marks, zoomed]);
  if (error) return <Failure error={error} retry={retry} />;
  if (!shown) return <Loading />;
  const turn = (by: number) => () => setTurned({ from: mark, page: page + by });
  return (
    <>
      {sought && !marks?.length && (
        <p class="faint">
          {marks || found.error ? "The place could not be found on this page." : "Finding the place…"}
        </p>
      )}
      <div class="original">
        <button
          ref={sheet}
          type="button"
          class={zoomed ? "zoomed" : ""}
          title="Zoom"
          onClick={() => setZoomed(!zoomed)}
        >
          <img
            src={source(shown)}
            alt={`${plain(opened.source)}, page ${page}`}
            width={shown.width}
            height={shown.height}
          />
          {marks?.map(({ left, top, width, height }) => (
            <mark
              key={`${left} ${top}`}
              style={{ left: percent(left), top: percent(top), width: percent(width), height: percent(height) }}
            />
          ))}
        </button>
      </div>
      {shown.pages > 1 && (
        <div class="line pager">
          <Button icon={ChevronLeft} kind="quiet" label="The page before" disabled={page <= 1} onPress={turn(-1)} />
          Page {page} of {shown.pages}
          <Button
            icon={ChevronRight}
            kind="quiet"
            label="The next page"
            disabled={page >= shown.pages}
            onPress={turn(1)}
          />
        </div>
      )}
    </>
  );
}
