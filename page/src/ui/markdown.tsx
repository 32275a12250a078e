// Markdown, from the parser's tokens straight to elements. No string is ever parsed as HTML.
// Links and pictures stay text, since either could carry what the model has read to somewhere else.

import MarkdownIt, { type Token } from "markdown-it";
import { type ComponentChildren, h } from "preact";
import { useMemo } from "preact/hooks";
import type { Source } from "../api/types";
import { Code } from "./code";
import { openDocument } from "./document";
import { place } from "./words";

const parser = new MarkdownIt({ html: false, linkify: false });
const TAGS = new Set("p h1 h2 h3 h4 h5 h6 ul ol li blockquote table thead tbody tr th td em strong s".split(" "));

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

function leaf(token: Token, sources: Source[]): ComponentChildren {
  switch (token.type) {
    case "inline":
      return elements(token.children ?? [], sources);
    case "fence":
    case "code_block":
      return <Code text={token.content} language={token.info.trim().split(/\s/)[0]?.toLowerCase()} copyable />;
    case "code_inline":
      return <code>{token.content}</code>;
    case "softbreak":
    case "hardbreak":
      return <br />;
    case "hr":
      return <hr />;
    case "image":
      return <span class="faint">[Picture: {token.content || token.attrGet("src")}]</span>;
    default:
      return sources.length ? withCitations(token.content, sources) : token.content;
  }
}

function branch(token: Token, children: ComponentChildren[]): ComponentChildren {
  if (token.type === "link_open") {
    return token.markup === "autolink" ? children : [children, ` (${token.attrGet("href")})`];
  }
  if (token.hidden || !TAGS.has(token.tag)) return children;
  if (token.tag === "table") return <div class="table">{h("table", null, ...children)}</div>;
  const alignment = String(token.attrGet("style") ?? "").split(":")[1];
  const start = token.attrGet("start") ?? undefined;
  return h(token.tag, { class: alignment, start, dir: token.block ? "auto" : undefined }, ...children);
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

/** A task with verdicts answers in JSON, and what a person wants of that is its summary. */
export function readable(answer: string) {
  try {
    const data = /^\s*[{[]/.test(answer) ? JSON.parse(answer) : null;
    if (typeof data?.verdict === "string" && typeof data.summary === "string") {
      return `**Verdict: ${data.verdict}**\n\n${data.summary}`;
    }
    return data && !Array.isArray(data) ? `~~~json\n${JSON.stringify(data, null, 2)}\n~~~` : answer;
  } catch {
    return answer;
  }
}
