import { effect, untracked } from "@preact/signals";
import { render } from "preact";
import { Chat, NewChat } from "./chat/chat";
import { Library } from "./library/library";
import { Navigation } from "./navigation";
import { Box } from "./screens/box";
import { History } from "./screens/history";
import { Inbox } from "./screens/inbox";
import { SignIn, signIn } from "./screens/sign-in";
import { Tasks } from "./screens/tasks";
import { address, openRunId, route } from "./state/route";
import { key, pairing } from "./state/session";
import { startStream } from "./state/stream";
import { Overlays } from "./ui/dialog";

function Section() {
  const { section, parts } = route.value;
  if (openRunId.value) return <Chat key={openRunId.value} id={openRunId.value} />;
  if (section === "inbox") return <Inbox />;
  if (section === "history") return <History />;
  if (section === "library") return <Library parts={parts} />;
  if (section === "tasks") return <Tasks parts={parts} />;
  return section === "box" ? <Box /> : <NewChat />;
}

function App() {
  if (pairing.value) return null;
  if (!key.value) return <SignIn />;
  return (
    <>
      <Section />
      <Navigation />
      <Overlays />
    </>
  );
}

effect(() => {
  const code = address.value.match(/^#pair=(.+)/)?.[1];
  if (!code) return;
  history.replaceState(null, "", "/");
  address.value = "";
  pairing.value = true;
  untracked(() => signIn(code).then(() => (pairing.value = false)));
});
startStream();
render(<App />, document.body);
