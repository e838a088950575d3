// A chart of each value, with the limits that the rules set for it.
import { get } from "./api.js";
import { amount, arrange, byId, fromTemplate, moment, say, svg } from "./dom.js";
import { names } from "./filters.js";

const MAX_CHARTS = 8;
const [SOONEST_MS, AGAIN_MS] = [2000, 10000];
const [HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [190, 56, 14, 14, 26];
let charts = new Map();
let drawn = { key: "", at: 0, seq: 0 };

// Returns about four round numbers within a range.
function ticks(low, high) {
  const power = 10 ** Math.floor(Math.log10((high - low) / 4));
  const step = power * [1, 2, 5, 10].find((factor) => (high - low) / (factor * power) <= 5);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, count) => +((first + count) * step).toPrecision(12));
}

// A value holds until the next, so its line goes in steps. It has a gap while the display is unreadable.
function steps(points, until, x, y) {
  return points
    .map(([time, value, least, most], place) => {
      const range = least === null ? "" : `M${x(time)},${y(least)}V${y(most)}`;
      const [nextTime, , nextLeast, nextMost] = points[place + 1] ?? [until, null, null];
      const join = nextLeast === null ? "" : `V${y(Math.min(Math.max(value, nextLeast), nextMost))}`;
      return value === null ? range : `${range}M${x(time)},${y(value)}H${x(nextTime)}${join}`;
    })
    .join("");
}

function draw(root, { since_s: since, until_s: until, points, limits, unit }) {
  const [plot, reading] = [root.querySelector("svg"), root.querySelector("output")];
  const bounds = limits.flatMap((limit) => ["above", "below"].filter((side) => limit[side] !== null).map((side) => [limit.rule, side, limit[side]]));
  const numbers = [...points.flatMap((point) => point.slice(2)).filter((one) => one !== null), ...bounds.map((bound) => bound[2])];
  const tell = (point) => say(reading, point ? `${amount({ value: point[1], unit })} · ${moment(new Date(1000 * point[0]))}` : "No readings in this time");
  tell(points.at(-1));
  plot.toggleAttribute("hidden", !points.length || !numbers.length);
  if (plot.hasAttribute("hidden")) return;
  const [width, least, most] = [root.clientWidth, Math.min(...numbers), Math.max(...numbers)];
  const [low, high] = [-1, 1].map((side) => (side < 0 ? least : most) + side * (0.12 * (most - least) || 1));
  const x = (time) => LEFT + ((width - LEFT - RIGHT) * (time - since)) / (until - since || 1);
  const y = (value) => TOP + ((HEIGHT - TOP - BOTTOM) * (high - value)) / (high - low);
  const level = (className, value) => svg("path", { class: className, d: `M${LEFT},${y(value)}H${width - RIGHT}` });
  const style = until - since > 86400 ? { month: "short", day: "numeric", hour: "numeric" } : { timeStyle: until - since > 600 ? "short" : "medium" };
  const timeLabel = (anchor, place) => {
    const time = since + ((until - since) * place) / 2;
    return svg("text", { x: x(time), y: HEIGHT - 7, "text-anchor": anchor }, new Date(1000 * time).toLocaleString([], style));
  };
  plot.setAttribute("viewBox", `0 0 ${width} ${HEIGHT}`);
  plot.replaceChildren(
    ...ticks(low, high).flatMap((tick) => [level("grid", tick), svg("text", { x: LEFT - 6, y: y(tick) + 4, "text-anchor": "end" }, tick)]),
    ...["start", "middle", "end"].map(timeLabel),
    svg("path", { class: "course", d: steps(points, until, x, y) }),
    ...bounds.flatMap(([rule, side, value]) => [
      level("limit", value),
      svg("text", { class: "limit", x: LEFT + 4, y: y(value) + (side === "above" ? -5 : 14) }, `${rule}: ${side} ${value}`),
    ]),
  );
  plot.onpointermove = (event) => tell(points.findLast(([time]) => x(time) <= event.clientX - plot.getBoundingClientRect().left) ?? points[0]);
  plot.onpointerleave = () => tell(points.at(-1));
}

// The values in the list come first. With no text or rule to narrow them, those that have not changed lately follow.
export async function refreshCharts(filters, items) {
  const quiet = filters && !filters.text && !filters.rule ? names.values.filter(([camera]) => camera === (filters.camera ?? camera)) : [];
  const pairs = filters ? [...items.map(({ camera, name }) => [camera, name]), ...quiet] : [];
  const keys = [...new Set(pairs.map((pair) => JSON.stringify(pair)))].slice(0, MAX_CHARTS).sort();
  const now = { key: JSON.stringify([keys, filters, byId("past").offsetWidth]), at: performance.now(), seq: items[0]?.seq };
  if (now.key === drawn.key && now.at - drawn.at < (now.seq === drawn.seq ? AGAIN_MS : SOONEST_MS)) return;
  drawn = now;
  charts = new Map(keys.map((key) => [key, charts.get(key) ?? fromTemplate("chart")[0]]));
  arrange(byId("charts"), [...charts.values()]);
  for (const [key, root] of charts) {
    const [camera, name] = JSON.parse(key);
    say(root.querySelector("h3"), `${name} · ${camera}`);
    const series = await get("values/series", { camera, name, since: filters.since, until: filters.until });
    if (drawn === now) draw(root, series);
  }
}
