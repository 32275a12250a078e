// Maths in Markdown: $…$ and \(…\) in a line, $$…$$ and \[…\] on their own.

import type { StateBlock, StateInline } from "markdown-it";
import { useEffect, useRef, useState } from "preact/hooks";

const MATHS = "/page/maths.js";
const LONGEST = 5000;
/** As in Pandoc, no space is just inside a $, and no digit follows the last. So "$5 or $10" is no formula. */
const INLINE =
  /\$\$(?<a>[^$]+)\$\$|\\\((?<b>.+?)\\\)|(?<![\p{L}\d])\$(?![\s$])(?<c>[^$\n`]*[^\s$`\\])\$(?![\p{L}\d({])/uy;
const BLOCK = /(?:\$\$(?<a>[^$]+)\$\$|\\\[(?<b>(?:(?!\\\])[\s\S])+)\\\])[ \t]*(?=\n|$)/y;

function match(pattern: RegExp, source: string, at: number, end: number) {
  if (!"$\\".includes(source.charAt(at))) return null;
  pattern.lastIndex = at && 1;
  const found = pattern.exec(source.slice(Math.max(0, at - 1), Math.min(end, at + LONGEST)));
  return found && { written: found[0], tex: Object.values(found.groups ?? {}).join("") };
}

export function inlineFormula(state: StateInline, silent: boolean) {
  const found = match(INLINE, state.src, state.pos, state.posMax);
  if (!found) return false;
  if (!silent) Object.assign(state.push("formula", "", 0), { content: found.tex, markup: found.written });
  state.pos += found.written.length;
  return true;
}

export function blockFormula(state: StateBlock, line: number, endLine: number, silent: boolean) {
  const start = (state.bMarks[line] ?? 0) + (state.tShift[line] ?? 0);
  const found = match(BLOCK, state.src, start, state.eMarks[endLine - 1] ?? 0);
  if (!found || silent) return !!found;
  Object.assign(state.push("formula", "", 0), { content: found.tex, markup: found.written });
  state.line = line + found.written.split("\n").length;
  return true;
}

/** Until it is typeset, and if it cannot be, it stands as it was written. */
export function Formula({ tex, written, block }: { tex: string; written: string; block: boolean }) {
  const element = useRef<HTMLSpanElement>(null);
  const [set, setSet] = useState<string | null>(null);
  useEffect(() => {
    // TeX takes what follows a % for a comment, and a model that writes 5% means no such thing.
    const whole = tex.replace(/(?<!\\)%/g, "\\%");
    (import(MATHS) as Promise<typeof import("../maths")>)
      .then(({ typeset }) => element.current && typeset(whole, element.current, block))
      .then(
        () => setSet(tex),
        () => setSet(null),
      );
  }, [tex, block]);
  return (
    <span class={block ? "formula" : undefined}>
      <span ref={element} hidden={set !== tex} />
      {set !== tex && written}
    </span>
  );
}
