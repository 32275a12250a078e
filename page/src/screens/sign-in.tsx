// Exchanging a pairing code for this device's key.

import { signal } from "@preact/signals";
import { useRef } from "preact/hooks";
import { type ApiError, call, revokeKey } from "../api/http";
import { keepKey, key, signedOutBecause } from "../state/session";
import { Form, Notice } from "../ui/controls";
import { complain } from "../ui/toast";
import { sentence } from "../ui/words";

const refusal = signal<string | null>(null);

/** Nothing else holds the key that this device had. It may have been revoked already. */
async function revoke(secret: string) {
  for (let tries = 0; tries < 3; tries++) {
    const failure = await revokeKey(secret).then(
      () => null,
      (error: ApiError) => error,
    );
    if (!failure || failure.status) return;
  }
}

export async function signIn(secret: string) {
  const before = key.peek();
  try {
    if (!/^[ -~]+$/.test(secret)) throw new Error("A code has only letters, digits and dashes.");
    if (secret.startsWith("ak_")) await call("GET", "/v1/runs?limit=1", { secret });
    const given = secret.startsWith("ak_") ? secret : (await call<{ key: string }>("POST", "/v1/pair", { secret })).key;
    // What the page holds was read with another key, which may be another person's.
    if (before) localStorage.clear();
    keepKey(given);
    if (!before) return;
    if (before !== given) await revoke(before);
    location.reload();
    await new Promise(() => {});
  } catch (error) {
    refusal.value = sentence((error as Error).message);
    if (before) complain(error as Error);
  }
}

export function SignIn() {
  const field = useRef<HTMLInputElement>(null);
  return (
    <main class="sign-in">
      <Form class="stack" onSubmit={() => signIn(field.current?.value.trim() ?? "")}>
        <img src="/page/icon.svg" alt="" width={64} height={64} />
        <h1>appliance</h1>
        <p>
          On the box, run <code>appliance pair</code>. Scan its QR with this device, or type its code here.
        </p>
        <div role="alert">
          {refusal.value ? (
            <Notice tone="bad">{refusal.value}</Notice>
          ) : (
            signedOutBecause && <Notice tone="warn">{signedOutBecause}</Notice>
          )}
        </div>
        <input
          ref={field}
          aria-label="Code"
          placeholder="ABCD-EFGH-JKLM"
          autocomplete="off"
          autocapitalize="characters"
          spellcheck={false}
          required
        />
        <button type="submit" class="button main">
          Sign in
        </button>
      </Form>
    </main>
  );
}
