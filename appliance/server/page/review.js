// What a run has changed or asks to do, with the buttons that settle it.

import { post, request, runPath } from "./api.js";
import { button, counted, h } from "./dom.js";
import { prose } from "./prose.js";
import { describeCall } from "./steps.js";

const IMAGES = { png: "png", jpg: "jpeg", jpeg: "jpeg", gif: "gif", webp: "webp", svg: "svg+xml" };
const MOST_LINES = 3000;
const MOST_PREVIEWS = 6;
const MOST_PREVIEW_BYTES = 20e6;
const MOST_LISTED = 200;

const fileOf = (run, path, signal) => request("GET", runPath(run.id, `/file?${new URLSearchParams({ path })}`), { signal });
const ending = (path) => path.split(".").pop().toLowerCase();

async function download(run, path) {
  const href = URL.createObjectURL(await (await fileOf(run, path)).blob());
  h("a", { href, download: path.split("/").pop() }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

async function preview(run, path) {
  const enough = new AbortController();
  const response = await fileOf(run, path, enough.signal);
  if (response.headers.get("content-length") > MOST_PREVIEW_BYTES) return enough.abort();
  const kind = IMAGES[ending(path)];
  if (!kind) return h("details", { open: true }, h("summary", path), h(".card", prose(await response.text())));
  // As a data URL, since an SVG opened from a blob would run its scripts with this page's key in reach.
  const reader = new FileReader();
  reader.readAsDataURL(new Blob([await response.blob()], { type: `image/${kind}` }));
  await new Promise((resolve) => (reader.onloadend = resolve));
  return h("img", { src: reader.result, alt: path });
}

function diffView(patch) {
  const lines = [];
  let inHunk = false;
  for (const line of patch.replace(/\n$/, "").split("\n")) {
    if (line.startsWith("diff --git ")) {
      inHunk = false;
      lines.push([".file", line.replace(/^.* "?b\//, "")]);
    } else if (line.startsWith("@@")) {
      inHunk = true;
      lines.push([".place", line]);
    } else if (inHunk) lines.push([{ "+": ".added", "-": ".removed" }[line[0]] ?? "", line.replace(/\r$/, "")]);
    else if (/^(new mode|GIT binary|rename|new file mode 1(00755|20000))/.test(line)) lines.push([".place", line]);
  }
  return [
    h("pre.diff", lines.slice(0, MOST_LINES).map(([kind, text]) => h(`span${kind}`, text))),
    lines.length > MOST_LINES && h("p.bad", `${counted(lines.length - MOST_LINES, "more line")} not shown. See them with appliance runs diff.`),
  ];
}

async function changesView(run) {
  const changes = run.staged.length ? run.staged : run.changes;
  const shown = changes.filter(({ path, kind }) => kind !== "deleted" && path[0] !== "/" && (IMAGES[ending(path)] || ending(path) === "md"));
  const [patch, ...previews] = await Promise.all([
    request("GET", runPath(run.id, "/diff")).then((response) => response.text(), () => ""),
    ...shown.slice(0, MOST_PREVIEWS).map(({ path }) => preview(run, path).catch(() => null)),
  ]);
  const listed = changes.slice(0, MOST_LISTED).map(({ path, kind }) =>
    h("p.faint", `${kind} `, kind === "deleted" ? path : button(path, () => download(run, path), "link")),
  );
  return [
    h("", listed, changes.length > MOST_LISTED && h("p.bad", `and ${changes.length - MOST_LISTED} more`)),
    previews,
    patch && h("details", { open: previews.length < changes.length || changes.some(({ kind }) => kind !== "added") }, h("summary", "Diff"), diffView(patch)),
  ];
}

/** `settled` is called after any of its buttons has done its work. */
export async function decisionView(run, settled) {
  const act = (label, action, body, kind) => button(label, () => post(runPath(run.id, `/${action}`), body).then(settled), kind);
  const buttons = [];
  if (run.parent) return null;
  if (run.question) {
    const question = run.question.id;
    buttons.push(act("Approve", "approve", { question }, "main"), act("Refuse", "deny", { question }));
  } else if (run.staged.length && run.status !== "running") {
    const finished = run.status === "waiting";
    buttons.push(act(finished ? "Apply" : "Apply anyway", "apply", { snapshot: run.snapshot, force: !finished }, finished ? "main" : ""), act("Discard", "discard"));
  } else if (run.status === "waiting") buttons.push(act("Resume", "resume"), act("Discard", "discard"));
  if (run.changes.length > run.staged.length && run.status !== "running") buttons.push(act("Undo", "undo"));
  const { check, verification } = run.evidence;
  return h(
    ".stack",
    run.reason && h(`p.${run.status}`, run.reason),
    run.question && h("pre", describeCall(run.question.call)),
    check && h("details", h(check.passed ? "summary.good" : "summary.bad", `The check ${check.passed ? "passed" : "failed"}`), h("pre", `$ ${check.command}\n${check.output}`)),
    verification && h("p", `Verifier: ${verification.verdict.replaceAll("_", " ")}. ${verification.problems.join(" ")}`),
    run.changes.length > 0 && (await changesView(run)),
    buttons.length > 0 && h(".row", buttons),
  );
}
