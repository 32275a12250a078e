// Speaking a message. The box turns it into text, which goes into the draft to be corrected.

import { Check, Mic } from "lucide-preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { call } from "../api/http";
import type { Draft } from "../state/drafts";
import { watched } from "../state/fetched";
import { Button, FilePicker } from "../ui/controls";
import { confirmed } from "../ui/dialog";
import { tell } from "../ui/toast";
import { sentence } from "../ui/words";

const speech = watched<{ available: boolean }>("/v1/transcriptions", 300);

export function Dictation({ draft }: { draft: Draft }) {
  const picker = useRef<HTMLInputElement>(null);
  const [recorder, setRecorder] = useState<MediaRecorder | null>(null);
  const [hearing, setHearing] = useState(false);
  useEffect(() => () => recorder?.stop(), [recorder]);

  async function write(recording: Blob) {
    const { text } = await call<{ text: string }>("POST", "/v1/transcriptions", { body: recording });
    if (!text) return tell("No words were heard.");
    draft.change({ text: `${draft.saved.peek().text.trimEnd()} ${text}`.trimStart() });
  }

  /** The recording is kept for as long as the person wants to try again. */
  async function hear(recording: Blob) {
    setHearing(true);
    await write(recording).catch((error: Error) => {
      const question = { title: "That could not be written down", text: sentence(error.message), yes: "Try again" };
      return confirmed({ ...question, danger: false, action: () => write(recording) });
    });
    setHearing(false);
  }

  async function listen() {
    // Over plain HTTP a page gets no microphone, but the phone's own recorder can hand it a file.
    const stream = await navigator.mediaDevices?.getUserMedia({ audio: true }).catch(() => null);
    if (!stream) return picker.current?.click();
    const started = new MediaRecorder(stream);
    started.ondataavailable = ({ data }) => {
      for (const track of stream.getTracks()) track.stop();
      hear(data);
    };
    started.start();
    setRecorder(started);
  }

  if (!speech.state.value.data?.available) return null;
  return (
    <>
      <FilePicker input={picker} accept="audio/*" capture="user" onPick={([file]) => file && hear(file)} />
      {hearing ? (
        <span class="working live">Writing it down</span>
      ) : recorder ? (
        <Button icon={Check} kind="danger" label="Finish speaking" onPress={() => setRecorder(null)} />
      ) : (
        <Button icon={Mic} kind="quiet" label="Speak a message" onPress={listen} />
      )}
    </>
  );
}
