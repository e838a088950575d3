// Each camera's picture, lines and health.
import { arrange, fromTemplate, get, make, polygon, say } from "./dom.js";
import { attachEditor } from "./zones.js";

const MAX_VIEWS = 12;
const MAX_LABELS = 80;
const ADVICE = {
  "too small": "Too small: zoom in, or use the camera's main stream.",
  "too blurred": "Too blurred: check the focus, the shutter and the bit rate.",
  "too brief": "Too brief: it left within a few frames. Raise the frame rate, or aim where it slows.",
  "no motion to fuse": "No motion to fuse: every frame shows the same pixels. Turn off stabilisation, or zoom in.",
};
const cards = new Map();

function newCard(camera) {
  const [root, find] = fromTemplate("camera-card");
  const card = { root, find, camera, counts: [] };
  find("h3").textContent = camera.name;
  find("img").alt = `Live picture of ${camera.name}`;
  attachEditor(find, () => card.camera);
  return card;
}

function health({ counts, camera }) {
  const [first, last] = [counts[0], counts.at(-1)];
  if (camera.state !== "online" || last.frames <= first.frames) return "";
  const rate = `${Math.round((1000 * (last.frames - first.frames)) / (last.at - first.at))} frames a second`;
  return last.dropped > first.dropped ? `${rate}, and dropping some for want of CPU` : rate;
}

export function showCameras(cameras) {
  for (const name of cards.keys()) if (!cameras.some((camera) => camera.name === name)) cards.delete(name);
  for (const camera of cameras) {
    const card = cards.get(camera.name) ?? cards.set(camera.name, newCard(camera)).get(camera.name);
    const covers = { starting: "Starting", offline: camera.reason || "Starting", blind: "Black or blank for over a minute" };
    card.camera = camera;
    card.counts = [...card.counts.slice(-5), { ...camera, at: performance.now() }];
    Object.assign(card.find(".state"), { className: `pill state ${camera.state}`, textContent: camera.state });
    say(card.find(".detail"), health(card));
    say(card.find(".cover"), covers[camera.state] ?? "");
    if (camera.state === "offline") showView(card, null);
  }
  arrange(document.getElementById("cameras"), cameras.map((camera) => cards.get(camera.name).root));
}

function label(line, corners) {
  const words = line.state === "read" ? line.text : `${line.text}? ${line.state}`;
  const item = make("li", kindOf(line), words);
  const [xs, ys] = [0, 1].map((axis) => corners.map((corner) => 100 * corner[axis]));
  const [left, right, top] = [Math.min(...xs), Math.max(...xs), Math.min(...ys)];
  Object.assign(item.style, left < 60 ? { left: `${Math.max(0, left)}%` } : { right: `${Math.max(0, 100 - right)}%` });
  Object.assign(item.style, top > 8 ? { bottom: `${100.3 - top}%` } : { top: `${Math.max(...ys)}%` });
  return item;
}

const kindOf = (line) => (line.state in ADVICE ? "unread" : line.state);

function showView({ find, camera }, view) {
  const lines = view?.lines ?? [];
  const shares = (corners) => corners.map(([x, y]) => [x / view.width, y / view.height]);
  const drawn = (corners) => (corners.flat().every((value) => value <= 1) ? corners : shares(corners));
  find("img").hidden = !view;
  if (view) {
    find("img").src = `data:image/jpeg;base64,${view.jpeg}`;
    find(".picture").style.aspectRatio = `${view.width} / ${view.height}`;
    const zones = Object.values(camera.zones).map((zone) => polygon("zone", drawn(zone)));
    find(".shapes").replaceChildren(...zones, ...camera.masks.map((mask) => polygon("mask", drawn(mask))));
  }
  find(".boxes").replaceChildren(...lines.map((line) => polygon(kindOf(line), shares(line.polygon))));
  find(".labels").replaceChildren(...lines.slice(0, MAX_LABELS).map((line) => label(line, shares(line.polygon))));
  const reasons = Object.keys(ADVICE).filter((reason) => lines.some((line) => line.state === reason));
  find(".advice").replaceChildren(...reasons.map((reason) => make("li", "", ADVICE[reason])));
}

export async function refreshViews() {
  const inSight = ({ root, camera }) => {
    const box = root.getBoundingClientRect();
    return box.bottom > 0 && box.top < innerHeight && camera.state !== "offline";
  };
  const shown = [...cards.values()].filter(inSight).slice(0, MAX_VIEWS);
  if (!shown.length) return;
  const views = await get("views", shown.map((card) => ["camera", card.camera.name]));
  views.forEach((view, place) => view && showView(shown[place], view));
}
