// Markdown, from the parser's tokens straight to elements. No string is ever parsed as HTML.
// Links and pictures stay text, since either could carry what the model has read to somewhere else.

import MarkdownIt, { type StateCore, type StateInline, type Token } from "markdown-it";
import { type ComponentChildren, h } from "preact";
import { useMemo } from "preact/hooks";
import type { Source } from "../api/schema";
import { openDocument } from "../library/document";
import { Code } from "./code";
import { blockFormula, Formula, inlineFormula } from "./formula";
import { place } from "./words";

// A line such as `[1]: soup.md` would define a link, and not be shown.
const parser = new MarkdownIt({ html: false, linkify: false }).disable("reference");
parser.inline.ruler.before("escape", "formula", inlineFormula);
parser.inline.ruler.before("emphasis", "literal_marks", keepLiteralMarks);
parser.block.ruler.before("fence", "formula", blockFormula, { alt: ["paragraph"] });
parser.core.ruler.after("block", "whole_rows", keepWholeRows);
parser.core.ruler.after("inline", "task_lists", markTasks);

const TAGS = new Set("p h1 h2 h3 h4 h5 h6 ul ol li blockquote table thead tbody tr th td em strong s".split(" "));

const LITERAL_MARKS = /(?<=[A-Za-z\d)])\*(?=[A-Za-z\d(])|(?<=\d)\*\*(?=\d)|_{2,}/y;

/** Markdown would take these for emphasis, and show 2*3*4 as 234, and __init__.py as init.py. */
function keepLiteralMarks(state: StateInline, silent: boolean) {
  LITERAL_MARKS.lastIndex = state.pos;
  const marks = LITERAL_MARKS.exec(state.src)?.[0];
  if (!marks) return false;
  if (!silent) state.pending += marks;
  state.pos += marks.length;
  return true;
}

/** Markdown drops the cells of a row that has more than the header. Here the last cell takes them. */
function keepWholeRows({ tokens, src }: StateCore) {
  const lines = src.split("\n");
  let row: { line: string; cells: Token[] } = { line: "", cells: [] };
  for (const token of tokens) {
    if (token.type === "tr_open") row = { line: lines[token.map?.[0] ?? -1] ?? "", cells: [] };
    if (token.type === "inline") row.cells.push(token);
    const last = row.cells.at(-1);
    if (token.type !== "tr_close" || !last) continue;
    const written = row.line.replace(/^[\s>]*\|?|\|\s*$/g, "").split(/(?<!\\)\|/);
    const dropped = written.slice(row.cells.length).join("|");
    if (dropped.trim()) last.content += ` |${dropped}`;
  }
}

function markTasks({ tokens, Token }: StateCore) {
  for (const [at, { children }] of tokens.entries()) {
    const first = tokens[at - 2]?.type === "list_item_open" ? children?.[0] : undefined;
    const box = first?.type === "text" && first.content.match(/^\[([ xX])\] /);
    if (!box) continue;
    first.content = first.content.slice(box[0].length);
    children?.unshift(Object.assign(new Token("task", "", 0), { content: box[1]?.trim() }));
  }
}

function withCitations(text: string, sources: Source[]) {
  return text.split(/(\[\d+\])/).map((part) => {
    const source = sources.find((each) => each.source && `[${each.number}]` === part);
    if (!source) return part;
    return (
      <button
        key={part}
        type="button"
        class="cite"
        title={place(source)}
        onClick={() => openDocument(source, source.quote)}
      >
        {source.number}
      </button>
    );
  });
}

const target = (token: Token, name: string) =>
  [parser.normalizeLinkText(String(token.attrGet(name))), token.attrGet("title")].filter(Boolean).join(" ");

function leaf(token: Token, sources: Source[]): ComponentChildren {
  switch (token.type) {
    case "inline":
      return elements(token.children ?? [], sources);
    case "fence":
    case "code_block":
      return <Code text={token.content} language={token.info.trim().split(/\s/)[0]?.toLowerCase()} copyable />;
    case "code_inline":
      return <code>{token.content}</code>;
    case "formula":
      return <Formula tex={token.content} written={token.markup} block={token.block} />;
    case "task":
      return <input type="checkbox" checked={!!token.content} disabled />;
    case "softbreak":
    case "hardbreak":
      return <br />;
    case "hr":
      return <hr />;
    case "image":
      return <span class="faint">[Picture: {`${token.content} ${target(token, "src")}`.trim()}]</span>;
    default:
      return sources.length ? withCitations(token.content, sources) : token.content;
  }
}

function branch(token: Token, children: ComponentChildren[]): ComponentChildren {
  if (token.type === "link_open") {
    return token.markup === "autolink" ? children : [children, ` (${target(token, "href")})`];
  }
  if (token.hidden || !TAGS.has(token.tag)) return children;
  if (token.tag === "table") return <div class="table">{h("table", null, ...children)}</div>;
  const alignment = String(token.attrGet("style") ?? "").split(":")[1];
  // Each item keeps its own number, unless every one is written as 1.
  const value = token.tag === "li" && token.info && token.info !== "1" ? Number(token.info) : undefined;
  const look = value && value > 99 ? "long-number" : alignment;
  return h(token.tag, { class: look, value, dir: token.block ? "auto" : undefined }, ...children);
}

function elements(tokens: Token[], sources: Source[]) {
  const open: { token: Token; siblings: ComponentChildren[] }[] = [];
  let children: ComponentChildren[] = [];
  for (const token of tokens) {
    if (token.nesting === 1) {
      open.push({ token, siblings: children });
      children = [];
      continue;
    }
    const closed = token.nesting === -1 ? open.pop() : undefined;
    const element = closed ? branch(closed.token, children) : leaf(token, sources);
    children = closed?.siblings ?? children;
    children.push(element);
  }
  return children;
}

const NO_SOURCES: Source[] = [];

export function Markdown({ text, sources = NO_SOURCES }: { text: string; sources?: Source[] }) {
  return useMemo(() => <div class="prose">{elements(parser.parse(text, {}), sources)}</div>, [text, sources]);
}
