// A task that a run would add, change or remove. Only a person can let it apply its changes by itself.

import { FlaskConical } from "lucide-preact";
import { post, runUrl } from "../api/http";
import type { Proposal, TaskResult } from "../api/schema";
import { mayApprove } from "../state/fetched";
import { go } from "../state/route";
import { Button } from "../ui/controls";
import { complain, tell } from "../ui/toast";
import { plain, sentence } from "../ui/words";
import { decide, held } from "./hold";
import type { Subject } from "./subject";

const ACTIONS = { add: "A new task", change: "This takes the place of the task", remove: "This task is removed" };

export function ProposalCard({ subject: { run, of }, proposal }: { subject: Subject; proposal: Proposal }) {
  const path = runUrl(run.id, `/proposals/${encodeURIComponent(proposal.name)}`);
  const open = of === "staged" && mayApprove.value && proposal.action !== "remove";

  async function tryOnce() {
    const result = await post<TaskResult>(`${path}/try`);
    if (result.run) go(`tasks/${result.run}`);
    else tell(sentence(result.reason ?? "the reminder was sent"), result.outcome === "failed");
  }

  return (
    <div class="proposal stack tight">
      <strong>{ACTIONS[proposal.action]}</strong>
      <p class="document quoted">{plain(proposal.prompt)}</p>
      {proposal.terms.map((term) => (
        <p key={term}>{plain(term)}</p>
      ))}
      {open && proposal.applies_itself !== null && (
        <label class="check">
          <input
            type="checkbox"
            checked={proposal.applies_itself}
            disabled={held.value}
            onChange={() => decide(() => post(path, { applies_itself: !proposal.applies_itself })).catch(complain)}
          />
          Let it apply its changes without asking me
        </label>
      )}
      {open && (
        <div class="actions">
          <Button icon={FlaskConical} onPress={tryOnce}>
            Try it once
          </Button>
        </div>
      )}
    </div>
  );
}
