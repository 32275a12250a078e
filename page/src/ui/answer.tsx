// A run's answer with its sources, and its failure in plain words.

import type { Source } from "../api/schema";
import { Sources } from "../library/document";
import { Code } from "./code";
import { Fold, Notice, withCode } from "./controls";
import { Markdown } from "./markdown";
import { failureWords, withoutCode } from "./words";

const TOKEN = /"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s{}[\],:"]+/g;

function parsed(text: string) {
  try {
    return /^\s*[{[]/.test(text) ? JSON.parse(text) : null;
  } catch {
    return null;
  }
}

/** Only the space between the tokens changes. Parsing and printing would turn 1.10 into 1.1, and round a long id. */
function indented(json: string) {
  let depth = 0;
  const line = () => `\n${"  ".repeat(Math.min(depth, 20))}`;
  const laidOut = (json.match(TOKEN) ?? []).map((token) => {
    if (token === "{" || token === "[") depth++;
    if (token === "}" || token === "]") depth--;
    if (["{", "[", ","].includes(token)) return token + line();
    return token === ":" ? ": " : ["}", "]"].includes(token) ? line() + token : token;
  });
  return laidOut.join("");
}

/** A task with verdicts answers in JSON, and what a person wants of that is its summary. */
export function AnswerText({ text, sources }: { text: string; sources?: Source[] }) {
  const data = parsed(text);
  const isCitation = sources?.some(({ number }) => text.trim() === `[${number}]`);
  if (!data || isCitation) return <Markdown text={text} sources={sources} />;
  const hasVerdict = typeof data.verdict === "string" && typeof data.summary === "string";
  return (
    <>
      {hasVerdict && <Markdown text={`**Verdict: ${data.verdict}**\n\n${data.summary}`} sources={sources} />}
      {(!hasVerdict || Object.keys(data).length > 2) && <Code text={indented(text)} language="json" />}
    </>
  );
}

export function Answer({ text, sources }: { text: string | null; sources: Source[] }) {
  return (
    <>
      {text && <AnswerText text={text} sources={sources} />}
      {sources.length > 0 && <Sources sources={sources} />}
    </>
  );
}

export function RunFailure({ code, reason }: { code: string | null; reason: string | null }) {
  const words = failureWords(code);
  const cause = withCode(withoutCode(reason, code));
  return (
    <Notice tone="bad">
      <p>{words ?? ["It failed. ", cause]}</p>
      {words && reason && <Fold summary="Details">{cause}</Fold>}
    </Notice>
  );
}
