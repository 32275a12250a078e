// Code, coloured. The highlighter gives a tree, and never markup.

import bash from "highlight.js/lib/languages/bash";
import c from "highlight.js/lib/languages/c";
import css from "highlight.js/lib/languages/css";
import diff from "highlight.js/lib/languages/diff";
import ini from "highlight.js/lib/languages/ini";
import javascript from "highlight.js/lib/languages/javascript";
import json from "highlight.js/lib/languages/json";
import python from "highlight.js/lib/languages/python";
import sql from "highlight.js/lib/languages/sql";
import xml from "highlight.js/lib/languages/xml";
import yaml from "highlight.js/lib/languages/yaml";
import { createLowlight } from "lowlight";
import { Copy } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { useMemo } from "preact/hooks";
import { Button, copy } from "./controls";
import { plain } from "./words";

const MOST_COLOURED = 30_000;
const lowlight = createLowlight({ bash, c, css, diff, ini, javascript, json, python, sql, xml, yaml });
lowlight.registerAlias({ bash: ["shell", "console"], javascript: ["ts", "typescript"], c: ["cpp"] });

type Branch = ReturnType<typeof lowlight.highlight>["children"][number];

function coloured(node: Branch): ComponentChildren {
  if (node.type !== "element") return node.type === "text" ? node.value : null;
  return <span class={(node.properties.className as string[]).join(" ")}>{node.children.map(coloured)}</span>;
}

export function Code({ text, language = "", copyable }: { text: string; language?: string; copyable?: boolean }) {
  const content = useMemo(() => {
    const shown = plain(text).replace(/\n$/, "");
    const known = shown.length <= MOST_COLOURED && lowlight.registered(language);
    return known ? lowlight.highlight(language, shown).children.map(coloured) : shown;
  }, [text, language]);
  return (
    <div class={`code ${copyable ? "copyable" : ""}`}>
      <pre>{content}</pre>
      {copyable && <Button icon={Copy} kind="quiet" label="Copy the code" onPress={() => copy(text)} />}
    </div>
  );
}
