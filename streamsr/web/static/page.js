import { refreshViews, showCameras } from "./cameras.js";
import { get, make, repeat, say } from "./dom.js";
import { showFeed } from "./feed.js";

const SEARCH_AGAIN_MS = 10000;
const byId = (id) => document.getElementById(id);
let state = { cameras: [], rules: 0 };
let alerts = false;
let latestRequest = 0;
let refreshedAt = 0;

async function refreshFeed() {
  const [request, text, camera] = [++latestRequest, byId("text").value.trim(), byId("camera").value];
  refreshedAt = performance.now();
  let [items, nothing] = [[], text ? "No sighting matches." : "Nothing has been read yet."];
  if (alerts) nothing = state.rules ? "No rule has matched yet." : "There are no rules. Add a [rules.NAME] table to the config.";
  try {
    items = await (alerts ? get("alerts") : get("sightings", { text, camera }));
  } catch (error) {
    nothing = `This cannot be shown: ${error.message}`;
  }
  if (request !== latestRequest) return;
  items = items.filter((item) => !camera || item.camera === camera);
  showFeed(items);
  say(byId("empty"), items.length ? "" : nothing);
  say(byId("feed-title"), alerts ? "What the rules matched" : text ? "Matches" : "What was read");
  document.querySelector("main").classList.toggle("searching", Boolean(text));
}

function choose(showAlerts) {
  alerts = showAlerts;
  byId("show-alerts").setAttribute("aria-pressed", alerts);
  byId("show-sightings").setAttribute("aria-pressed", !alerts);
  refreshFeed();
}

function showStatus(kind, words) {
  byId("status").className = `pill ${kind}`;
  say(byId("status"), words);
}

async function refreshState() {
  const before = state;
  const changed = (pick) => JSON.stringify(pick(before)) !== JSON.stringify(pick(state));
  try {
    state = await get("state");
  } catch {
    return showStatus("offline", "The daemon does not answer");
  }
  const online = state.cameras.filter((camera) => camera.state === "online").length;
  showStatus(online === state.cameras.length ? "online" : "offline", `${online} of ${state.cameras.length} online`);
  showCameras(state.cameras);
  if (changed((one) => one.problems)) byId("problems").replaceChildren(...state.problems.map((words) => make("li", "", words)));
  if (changed((one) => one.cameras.map((camera) => camera.name))) {
    const options = state.cameras.map(({ name }) => new Option(name, name, false, name === byId("camera").value));
    byId("camera").replaceChildren(byId("camera").firstElementChild, ...options);
  }
  const news = changed((one) => one.seq) && (alerts || !byId("text").value);
  if (news || performance.now() - refreshedAt > SEARCH_AGAIN_MS) await refreshFeed();
}

let typing;
byId("text").oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(() => choose(false), 200);
};
byId("search").onsubmit = (event) => (event.preventDefault(), choose(false));
byId("camera").onchange = refreshFeed;
byId("show-alerts").onclick = () => choose(true);
byId("show-sightings").onclick = () => choose(false);
addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.target.matches("input")) event.preventDefault(), byId("text").focus();
});
repeat(refreshState, 700);
repeat(refreshViews, 170);
