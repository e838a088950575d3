// The grid of cameras, each with its picture and its health. Those that are down come first.
import { get } from "./api.js";
import { amount, arrange, byId, fromTemplate, isInSight, say, sayAll } from "./dom.js";
import { openEditor } from "./editor.js";
import { Overlay } from "./overlay.js";
import { drawShapes, shapesOf } from "./shapes.js";

const MAX_VIEWS = 12;
const PAUSE_EACH_MS = 70;
const COVERS = { starting: "Starting", blind: "Black, blank or frozen", unknown: "No word from the daemon" };
const tiles = new Map();

class Tile {
  counts = [];
  viewedAt = 0;

  constructor(name) {
    [this.root, this.find] = fromTemplate("camera-tile");
    this.overlay = new Overlay(this.find(".picture"), this.find(".caption"));
    this.find("h3").textContent = name;
    this.find("img").alt = `Live picture of ${name}`;
    this.find(".set-up").onclick = () => openEditor(name);
  }

  get isDown() {
    return ["offline", "blind"].includes(this.camera.state);
  }

  get hasPicture() {
    return ["online", "blind"].includes(this.camera.state);
  }

  show(camera) {
    this.camera = camera;
    this.counts = [...this.counts.slice(-5), { ...camera, at: performance.now() }];
    this.root.dataset.state = camera.state;
    this.find(".state").className = `pill state ${camera.state}`;
    say(this.find(".state"), camera.state);
    say(this.find(".rate"), this.rate());
    say(this.find(".cover"), camera.state === "offline" ? camera.reason : (COVERS[camera.state] ?? ""));
    sayAll(this.find(".values"), camera.values.map((value) => `${value.name}: ${amount(value)}`), "li", "pill");
    if (!this.hasPicture) this.showView(null);
  }

  rate() {
    const [first, last] = [this.counts[0], this.counts.at(-1)];
    if (this.camera.state !== "online" || last.frames <= first.frames) return "";
    const rate = `${Math.round((1000 * (last.frames - first.frames)) / (last.at - first.at))} frames a second`;
    return last.dropped > first.dropped ? `${rate}, dropping some for want of CPU` : rate;
  }

  showView(view) {
    this.find("img").hidden = !view;
    if (view) {
      this.find("img").src = `data:image/jpeg;base64,${view.jpeg}`;
      this.find(".picture").style.setProperty("--aspect", view.width / view.height);
    }
    drawShapes(this.find(".shapes"), view ? shapesOf(view.setup, view) : []);
    sayAll(this.find(".faults"), (view?.faults ?? []).map((fault) => `${fault[0].toUpperCase()}${fault.slice(1)}.`));
    this.overlay.show(view);
  }
}

export function showCameras(cameras) {
  const names = new Set(cameras.map((camera) => camera.name));
  for (const name of tiles.keys()) if (!names.has(name)) tiles.delete(name);
  for (const camera of cameras) {
    if (!tiles.has(camera.name)) tiles.set(camera.name, new Tile(camera.name));
    tiles.get(camera.name).show(camera);
  }
  const ordered = [...names].map((name) => tiles.get(name)).sort((one, other) => other.isDown - one.isDown);
  arrange(byId("cameras"), ordered.map((tile) => tile.root));
}

export function showSilence() {
  for (const tile of tiles.values()) tile.show({ ...tile.camera, state: "unknown", values: [] });
}

// The more cameras are in sight, the less often each is fetched.
export async function refreshViews() {
  const inSight = byId("editor").open ? [] : [...tiles.values()].filter((tile) => tile.hasPicture && isInSight(tile.root));
  const due = inSight.sort((one, other) => one.viewedAt - other.viewedAt).slice(0, MAX_VIEWS);
  if (!due.length) return;
  const { views } = await get("views", { camera: due.map((tile) => tile.camera.name) });
  due.forEach((tile, place) => {
    tile.viewedAt = performance.now();
    if (views[place] && tile.hasPicture) tile.showView(views[place]);
  });
  return 100 + PAUSE_EACH_MS * due.length;
}
