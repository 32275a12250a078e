// What keeps the box from working, on every screen.

import { TriangleAlert, WifiOff } from "lucide-preact";
import { health } from "../state/fetched";
import { link } from "../state/store";

export function Troubles() {
  const effect = health.state.value.data?.checks.find((check) => check.effect)?.effect;
  return (
    <div role="status">
      {link.value === "lost" ? (
        <p class="banner">
          <WifiOff size={16} />
          The box cannot be reached, so this may be out of date. Trying again…
        </p>
      ) : (
        effect && (
          <a class="banner" href="#box">
            <TriangleAlert size={16} />
            {effect}
          </a>
        )
      )}
    </div>
  );
}
