// How much the box was used on each of the last days, and how fast it wrote.

import { url } from "../api/http";
import type { DayOfUse as Day } from "../api/schema";
import { watched } from "../state/fetched";
import { calendarDay, counted } from "../ui/words";

const DAYS = 14;

const offset = -60 * new Date().getTimezoneOffset();
const usage = watched<{ days: Day[] }>(url("/v1/usage", { days: DAYS, utc_offset: offset }), 60);

function lastDays(known: Day[]) {
  return Array.from({ length: DAYS }, (_, at) => {
    const day = new Date(Date.now() + 1000 * (offset - (DAYS - 1 - at) * 86_400)).toISOString().slice(0, 10);
    return known.find((each) => each.day === day) ?? { day, messages: 0, tokens: 0, seconds: 0 };
  });
}

function Plot({
  title,
  total,
  days,
  value,
}: {
  title: string;
  total: string;
  days: Day[];
  value: (day: Day) => number;
}) {
  const most = Math.max(...days.map(value), 1);
  const rounded = (day: Day) => Number(value(day).toPrecision(value(day) < 10 ? 2 : 3)).toLocaleString();
  return (
    <figure class="plot">
      <figcaption class="line">
        <strong class="grow">{title}</strong>
        <span class="faint">{total}</span>
      </figcaption>
      <ol>
        {days.map((day) => (
          <li key={day.day} title={`${calendarDay(day.day)}: ${rounded(day)}`}>
            <span class="value">{value(day) > 0 && Math.round(value(day))}</span>
            <span class="column-of-plot" style={{ height: `${(72 * value(day)) / most}px` }} />
            <span class="faint">{Number(day.day.slice(8))}</span>
          </li>
        ))}
      </ol>
    </figure>
  );
}

export function Usage() {
  const { data } = usage.state.value;
  if (!data?.days.length) return null;
  const days = lastDays(data.days);
  const sum = (field: "messages" | "tokens" | "seconds") => days.reduce((total, day) => total + day[field], 0);
  const speed = (tokens: number, seconds: number) => (seconds ? tokens / seconds : 0);
  return (
    <section class="card" aria-label="Use">
      <h2>The last {DAYS} days</h2>
      <div class="plots">
        <Plot title="Use" total={counted(sum("messages"), "message")} days={days} value={(day) => day.messages} />
        <Plot
          title="Writing"
          total={`${speed(sum("tokens"), sum("seconds")).toFixed(1)} tokens a second, on average`}
          days={days}
          value={(day) => speed(day.tokens, day.seconds)}
        />
      </div>
      <p class="faint">The average is over all models. For one behind a URL, it includes the time to read.</p>
    </section>
  );
}
