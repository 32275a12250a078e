// How the box is doing, who uses it, and this device.

import { CircleAlert, CircleCheck, Cpu, LogOut, Smartphone, Stethoscope, SunMoon } from "lucide-preact";
import { call, url } from "../api/http";
import type { BoxStatus, Doctor, Key, Model } from "../api/types";
import { boxStatus, doctor, watched } from "../state/fetched";
import { forgetKey, theme } from "../state/session";
import { link } from "../state/store";
import { Badge, Button, Failure, Fold, Loading, Notice, Picker, withCode } from "../ui/controls";
import { confirmed } from "../ui/dialog";
import { Screen } from "../ui/screen";
import { modelStanding } from "../ui/troubles";
import { counted, day, joined, sentence, when } from "../ui/words";
import { Usage } from "./usage";

const devices = watched<{ devices: (Key & { created: number })[]; people: string[] }>("/v1/devices", 5);
const gigabytes = (bytes: number) => (bytes / 1e9).toLocaleString([], { maximumFractionDigits: bytes < 1e10 ? 1 : 0 });

function ModelCard({ model, usual }: { model: Model; usual: boolean }) {
  const { label, tone } = modelStanding(model);
  const figures = [
    ["Window", model.context && `${model.context.toLocaleString()} tokens`],
    ["Writes", model.tokens_per_second && `${model.tokens_per_second.toFixed(1)} tokens/s`],
    [
      "Reads",
      model.prompt_tokens_per_second && `${Math.round(model.prompt_tokens_per_second).toLocaleString()} tokens/s`,
    ],
    ["Prompts cached", model.cache_hit_rate !== null && `${Math.round(100 * model.cache_hit_rate)}%`],
  ].filter(([, value]) => value);
  return (
    <section class="card" aria-label={`Model ${model.name}`}>
      <header>
        <Cpu size={20} />
        <div class="grow">
          <h2>{model.name}</h2>
          <p class="faint">{joined(usual && "The usual model", model.device)}</p>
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
    </section>
  );
}

function Checks({ checks }: { checks: Doctor["checks"] }) {
  return (
    <ul class="stack tight">
      {checks.map(({ name, ok, detail, remedy }) => (
        <li key={name + detail} class="finding">
          {ok ? <CircleCheck size={18} class="good-text" /> : <CircleAlert size={18} class="bad-text" />}
          <div class="grow">
            <strong>{sentence(name)}</strong>
            <p class="faint">{withCode(detail)}</p>
            {remedy && <p>To mend it: {withCode(remedy)}</p>}
          </div>
        </li>
      ))}
    </ul>
  );
}

function Health({ status }: { status: BoxStatus }) {
  const { data, error } = doctor.state.value;
  const silent = status.models.filter((model) => modelStanding(model).tone === "bad");
  // The doctor contacts no model's server, and the daemon knows better.
  const checks = (data?.checks ?? []).map((check) => {
    const model = silent.find(({ name }) => check.name === `model ${name}`);
    return model && check.ok ? { ...check, ok: false, detail: model.notice ?? "" } : check;
  });
  const failed = checks.filter((check) => !check.ok);
  const passed = checks.filter((check) => check.ok);
  const { problem, needs_restart } = status.config;
  const again = () => call("GET", "/v1/doctor?again=true").then(doctor.reload);
  return (
    <section class="card" aria-label="Health">
      <header>
        <Stethoscope size={20} />
        <div class="grow">
          <h2>Health</h2>
          <p class="faint">{data ? when(data.examined) : "Checking…"}</p>
        </div>
        {data && link.value !== "lost" && (
          <Badge tone={failed.length ? "bad" : "good"}>
            {failed.length ? counted(failed.length, "problem") : "All well"}
          </Badge>
        )}
      </header>
      {error && !data && <Failure error={error} retry={doctor.reload} />}
      {problem && <Notice tone="bad">config.toml: {problem}</Notice>}
      {needs_restart.length > 0 && (
        <Notice tone="warn">These settings need a restart: {needs_restart.join(", ")}</Notice>
      )}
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
      {data && (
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

function People({ own }: { own: Key }) {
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
                  <p class="faint">{joined(`Since ${day(created)}`, scopes.join(", "))}</p>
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

async function signOut(name?: string) {
  const text = "Its key stops working, here and anywhere else that it is used. To come back, pair it again.";
  if (!(await confirmed({ title: "Sign this device out?", text, yes: "Sign out" }))) return;
  await call("DELETE", url("/v1/devices", { name }));
  forgetKey("You have signed out, and this device's key no longer works.");
}

export function Box() {
  const { data: status, error } = boxStatus.state.value;
  const up = link.value === "lost" ? "Out of reach" : status && `Up since ${when(status.started)}`;
  const isUsual = (model: Model) => model.name === status?.default_model;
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
        <Button icon={LogOut} disabled={!status} onPress={() => signOut(status?.key.name)}>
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
