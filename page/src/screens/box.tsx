// How the box is doing, who uses it, and this device.

import { CircleAlert, CircleCheck, Cpu, LogOut, Smartphone, Stethoscope, SunMoon } from "lucide-preact";
import { useEffect } from "preact/hooks";
import { call, revokeKey, url } from "../api/http";
import type { BoxStatus, Devices, HealthCheck, ModelStatus, OwnKey, Tuning } from "../api/schema";
import { boxStatus, health, watched } from "../state/fetched";
import { forgetKey, theme } from "../state/session";
import { link } from "../state/store";
import { Badge, Button, Failure, Fold, Loading, Notice, Picker, withCode } from "../ui/controls";
import { confirmed } from "../ui/dialog";
import { Screen } from "../ui/screen";
import { counted, day, joined, sentence, type Tone, when } from "../ui/words";
import { Usage } from "./usage";

const HEALTH_MS = 4000;
const SCOPES = { chat: "chats", run: "works on files", approve: "approves", admin: "manages the box" };
const devices = watched<Devices>("/v1/devices", 5);
const gigabytes = (bytes: number) => (bytes / 1e9).toLocaleString([], { maximumFractionDigits: bytes < 1e10 ? 1 : 0 });

function modelStanding(model: ModelStatus): { label: string; tone: Tone } {
  const checks = health.state.value.data?.checks;
  if (link.value === "lost") return { label: "Unknown", tone: "quiet" };
  if (model.requests) return { label: model.loaded || model.kind === "url" ? "Working" : "Loading", tone: "busy" };
  if (model.loaded) return { label: "Ready", tone: "good" };
  if (model.kind === "url") return { label: "Not answering", tone: "bad" };
  const broken = model.notice || checks?.some(({ name, ok }) => name === `model ${model.name}` && !ok);
  return broken ? { label: "Cannot be loaded", tone: "bad" } : { label: checks ? "Asleep" : "Unknown", tone: "quiet" };
}

const speed = (tokens: number | null) =>
  tokens && `${tokens.toLocaleString([], { maximumFractionDigits: tokens < 100 ? 1 : 0 })} tokens a second`;

function Tuned({ tuning: { state, settings, reading_gain, writing_gain } }: { tuning: Tuning }) {
  const times = (gain: number | null) => `${(gain ?? 1).toLocaleString([], { maximumFractionDigits: 1 })} times`;
  const summary = {
    guessed: "It will tune itself when the box is idle",
    running: "It is tuning itself now",
    measured: `Tuned: it writes ${times(writing_gain)} and reads ${times(reading_gain)} as fast as untuned`,
  }[state];
  const chosen = Object.entries(settings).map(([name, value]) => `${name} = ${value}`);
  return (
    <Fold summary={summary}>
      <p class="faint">
        {chosen.length ? `Settings that it chose: ${chosen.join(", ")}` : "It keeps the plain settings."}
      </p>
    </Fold>
  );
}

function ModelCard({ model, usual }: { model: ModelStatus; usual: boolean }) {
  const { label, tone } = modelStanding(model);
  const figures = [
    ["Writes", speed(model.tokens_per_second)],
    ["Reads", speed(model.prompt_tokens_per_second)],
    ["Holds at once", model.context && `${model.context.toLocaleString()} tokens`],
    ["Need not read again", model.cache_hit_rate !== null && `${Math.round(100 * model.cache_hit_rate)}% of prompts`],
  ].filter(([, value]) => value);
  return (
    <section class="card" aria-label={`Model ${model.name}`}>
      <header>
        <Cpu size={20} />
        <div class="grow">
          <h2>{model.title ?? model.name}</h2>
          <p class="faint">
            {joined(
              model.title && model.title !== model.name && `Called ${model.name}`,
              usual && "The usual model",
              model.device,
            )}
          </p>
        </div>
        <Badge tone={tone}>{label}</Badge>
      </header>
      {model.notice && <Notice tone={tone === "bad" ? "bad" : "warn"}>{sentence(model.notice)}</Notice>}
      <dl class="figures">
        {figures.map(([name, value]) => (
          <div key={name}>
            <dt class="faint">{name}</dt>
            <dd>{value}</dd>
          </div>
        ))}
      </dl>
      {model.tuning && <Tuned tuning={model.tuning} />}
      <p class="faint">
        It first reads what it is given, which is quick, and then writes its answer. The speeds are those of its latest
        replies. A token is about three quarters of a word.
      </p>
    </section>
  );
}

function Checks({ checks }: { checks: HealthCheck[] }) {
  return (
    <ul class="stack tight">
      {checks.map(({ name, ok, detail, remedy, effect }) => (
        <li key={name + detail} class="finding">
          {ok ? <CircleCheck size={18} class="good-text" /> : <CircleAlert size={18} class="bad-text" />}
          <div class="grow">
            <strong>{sentence(name)}</strong>
            <p class="faint">{detail ? withCode(sentence(detail)) : effect}</p>
            {remedy && <p>To mend it: {withCode(remedy)}</p>}
          </div>
        </li>
      ))}
    </ul>
  );
}

function Health({ status }: { status: BoxStatus }) {
  const { data, error } = health.state.value;
  const failed = data?.checks.filter((check) => !check.ok) ?? [];
  const passed = data?.checks.filter((check) => check.ok) ?? [];
  const again = () => call("GET", "/v1/doctor?again=true").then(health.reload);
  useEffect(() => {
    const timer = setInterval(() => document.hidden || health.reload(), HEALTH_MS);
    health.reload();
    return () => clearInterval(timer);
  }, []);
  return (
    <section class="card" aria-label="Health">
      <header>
        <Stethoscope size={20} />
        <div class="grow">
          <h2>Health</h2>
          <p class="faint">{data ? when(data.examined) : "Checking…"}</p>
        </div>
        {data && !error && link.value !== "lost" && (
          <Badge tone={failed.length ? "bad" : "good"}>
            {failed.length ? counted(failed.length, "problem") : passed.length ? "All well" : "Working"}
          </Badge>
        )}
      </header>
      {error && <Failure error={error} retry={health.reload} />}
      {failed.length > 0 && <Checks checks={failed} />}
      <div class="plots">
        {Object.entries({ Disk: status.disk, Memory: status.memory }).map(([name, { free, total }]) => (
          <label key={name} class="stack tight">
            <span class="line">
              <strong class="grow">{name}</strong>
              <span class="faint">{`${gigabytes(free)} of ${gigabytes(total)} GB free`}</span>
            </span>
            <progress class={free < total / 20 ? "bad" : ""} value={total - free} max={total} />
          </label>
        ))}
      </div>
      {passed.length > 0 && (
        <Fold summary={`${counted(passed.length, "check")} passed`}>
          <div class="stack">
            <Checks checks={passed} />
            <div class="actions">
              <Button onPress={again}>Check again</Button>
            </div>
          </div>
        </Fold>
      )}
    </section>
  );
}

function People({ own }: { own: OwnKey }) {
  const { data } = devices.state.value;
  if (!data) return null;
  async function revoke(name: string) {
    if (!(await confirmed({ title: `Sign ${name} out?`, text: "Its key stops working at once.", yes: "Sign it out" })))
      return;
    await call("DELETE", url("/v1/devices", { name }));
    await devices.reload();
  }
  const people = [...new Set([own.person, ...data.people])];
  return (
    <section class="card" aria-label="People and devices">
      <h2>People and devices</h2>
      {people.map((person) => {
        const theirs = data.devices.filter((device) => (device.person ?? null) === (person ?? null));
        return (
          <div key={person} class="stack tight">
            <h3>{person ?? "The owner"}</h3>
            {!theirs.length && <p class="faint">No device yet</p>}
            {theirs.map(({ name, scopes, created }) => (
              <div key={name} class="line">
                <Smartphone size={18} />
                <div class="grow">
                  {name}
                  <p class="faint">
                    {joined(`Since ${day(created)}`, sentence(scopes.map((scope) => SCOPES[scope]).join(", ")))}
                  </p>
                </div>
                {name === own.name ? (
                  <Badge tone="quiet">This device</Badge>
                ) : (
                  (own.person || own.scopes.includes("admin")) && (
                    <Button icon={LogOut} kind="quiet" label={`Sign ${name} out`} onPress={() => revoke(name)} />
                  )
                )}
              </div>
            ))}
          </div>
        );
      })}
    </section>
  );
}

async function signOut() {
  const text = "Its key stops working, here and anywhere else that it is used. To come back, pair it again.";
  if (!(await confirmed({ title: "Sign this device out?", text, yes: "Sign out" }))) return;
  await revokeKey();
  forgetKey("You have signed out, and this device's key no longer works.");
}

export function Box() {
  const { data: status, error } = boxStatus.state.value;
  const up = link.value === "lost" ? "Out of reach" : status && `Up since ${when(status.started)}`;
  const isUsual = (model: ModelStatus) => model.name === status?.default_model;
  const themes = Object.entries({ system: "System theme", light: "Light", dark: "Dark" }) as [
    typeof theme.value,
    string,
  ][];
  return (
    <Screen name="box" title="Box" subtitle={up}>
      {!status && (error ? <Failure error={error} retry={boxStatus.reload} /> : <Loading />)}
      {status && (
        <>
          <Health status={status} />
          {status.models
            .toSorted((a, b) => Number(isUsual(b)) - Number(isUsual(a)))
            .map((model) => (
              <ModelCard key={model.name} model={model} usual={isUsual(model)} />
            ))}
          <Usage />
          <People own={status.key} />
        </>
      )}
      <div class="line">
        <div class="grow pickers">
          <Picker
            label="Theme"
            icon={SunMoon}
            value={theme.value}
            options={themes}
            onChange={(chosen) => (theme.value = chosen)}
          />
        </div>
        <Button icon={LogOut} onPress={signOut}>
          Sign out
        </Button>
      </div>
      <div class="line faint">
        <span class="grow">appliance {status?.version}</span>
        <a class="button quiet" href="/page/licences.txt">
          Licences
        </a>
      </div>
    </Screen>
  );
}
