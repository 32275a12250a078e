// A file in a sent message: a photo as itself, and anything else by its name.

import { Paperclip } from "lucide-preact";
import { useRef } from "preact/hooks";
import { request, runUrl, url } from "../api/http";
import { dataUrl } from "../review/preview";
import { useLoaded } from "../state/fetched";
import { showDialog } from "../ui/dialog";
import { useNear } from "../ui/screen";
import { ending, plain } from "../ui/words";

const PHOTOS = ["jpg", "jpeg", "png", "webp", "heic", "heif"];

export function SentFile({ run, message, name }: { run: string; message: number; name: string }) {
  const element = useRef<HTMLDivElement>(null);
  const wanted = useNear(element, 600) && PHOTOS.includes(ending(name));
  const path = url(runUrl(run, "/photo"), { message, name });
  const { data } = useLoaded(wanted ? path : null, async (signal) =>
    dataUrl(await (await request("GET", path, { signal })).blob(), "jpeg"),
  );
  const photo = data && <img class="photo" src={data} alt={plain(name)} />;
  return (
    <div ref={element} class="file">
      {photo ? (
        <button type="button" onClick={() => showDialog({ title: plain(name), body: photo, wide: true })}>
          {photo}
        </button>
      ) : (
        <>
          <Paperclip size={14} />
          <span class="clip">{plain(name)}</span>
        </>
      )}
    </div>
  );
}
