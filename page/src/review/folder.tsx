import type { Run } from "../api/schema";
import { folderName, hasFolder, plain } from "../ui/words";

export const where = (run: Run) =>
  folderName(run) ? `“${plain(folderName(run) ?? "")}”` : "this conversation's folder";

/** The folder that a decision would change. */
export function Folder({ run }: { run: Run }) {
  if (run.laptop)
    return (
      <p class="faint">
        In {plain(run.laptop.folder)}, on <strong>{run.laptop.key}</strong>
      </p>
    );
  if (!hasFolder(run)) return <p class="faint">In this conversation's own folder</p>;
  return (
    <p class="faint">
      In {run.workspace_name && <strong>{run.workspace_name}, </strong>}
      {plain(run.workspace)}
    </p>
  );
}
