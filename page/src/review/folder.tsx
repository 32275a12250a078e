import type { Run } from "../api/types";
import { hasFolder, plain } from "../ui/words";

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
