// Sightings and alerts, each with one frame beside its reconstruction.
import { arrange, fromTemplate, make } from "./dom.js";

const MATCHES = { near: "near match", part: "holds the text" };
let cards = new Map();

function when(date) {
  const today = date.toDateString() === new Date().toDateString();
  return date.toLocaleString([], { dateStyle: today ? undefined : "medium", timeStyle: "medium" });
}

function newCard(item) {
  const [root, find] = fromTemplate("sighting-card");
  const date = new Date(item.first_s ? 1000 * item.first_s : item.time);
  find(".text").textContent = item.text ?? `${item.camera} is ${item.state}`;
  Object.assign(find("time"), { dateTime: date.toISOString(), textContent: when(date) });
  const tags = [item.rule, item.exact === false && `inexact: near ${item.listed}`, MATCHES[item.match]];
  find(".tags").append(...tags.filter(Boolean).map((tag) => make("span", "pill marked", tag)));
  if (!item.id) {
    find(".pair").hidden = find("details").hidden = true;
    return root;
  }
  const load = (image, id, kind, holder) => {
    image.onerror = () => (holder.hidden = true);
    image.src = `api/pictures/${encodeURIComponent(id)}/${kind}.jpg?${item.seq}`;
  };
  const pairs = (item.lines ?? [item.id]).map((id) => {
    const pair = find(".pair").cloneNode(true);
    for (const kind of ["frame", "reconstruction"]) load(pair.querySelector(`.${kind}`), id, kind, pair);
    return pair;
  });
  find(".pair").replaceWith(...pairs);
  load(find(".scene"), item.id, "scene", find(".scene"));
  find(".height").textContent = `${item.height_px.toFixed(1)} px high`;
  find(".frames").textContent = `from ${item.frames} ${item.frames === 1 ? "frame" : "frames"}`;
  const columns = Object.entries(item.columns ?? {}).filter(([, cell]) => cell);
  const facts = [item.camera, `${Math.floor(100 * item.confidence)}% sure`, ...columns.slice(0, 2).map(([, cell]) => cell)];
  find("summary").textContent = facts.join(" · ");
  find("dl").append(...columns.flatMap(([name, cell]) => [make("dt", "", name), make("dd", "", cell)]));
  return root;
}

export function showFeed(items) {
  const keyOf = (item) => JSON.stringify([item.key ?? item.id, item.text, item.match]);
  cards = new Map(items.map((item) => [keyOf(item), cards.get(keyOf(item)) ?? newCard(item)]));
  arrange(document.getElementById("feed"), [...cards.values()]);
}
