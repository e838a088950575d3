// Starts the page's parts, and keeps its header true.
import { address, bindLinks, go, markCurrent, onAddress } from "./address.js";
import { get, repeat } from "./api.js";
import { refreshViews, showCameras, showSilence } from "./cameras.js";
import { byId, say, sayAll } from "./dom.js";
import { refreshHistory } from "./history.js";

const STATE_PATIENCE_MS = 4000;
const narrow = matchMedia("(max-width: 900px)");
let state = null;

// A phone has no room for both parts at once, and a daemon with no camera has only its history.
function showView() {
  const { view, ...filters } = address();
  const onPhone = Object.keys(filters).length ? "history" : "cameras";
  const chosen = ["cameras", "history"].includes(view) ? view : narrow.matches ? onPhone : "";
  const hasNoCamera = state?.cameras.length === 0;
  document.body.dataset.view = hasNoCamera ? "history" : chosen;
  byId("views").hidden = hasNoCamera;
  markCurrent(byId("views"), chosen);
}

function showStatus(kind, words, problems) {
  byId("status").className = `pill ${kind}`;
  say(byId("status"), words);
  sayAll(byId("problems"), problems);
}

function summary(cameras) {
  const down = cameras.filter((camera) => ["offline", "blind"].includes(camera.state));
  const online = cameras.filter((camera) => camera.state === "online").length;
  if (!cameras.length) return ["", "No cameras"];
  if (!down.length) return [online === cameras.length ? "online" : "", `${online} of ${cameras.length} online`];
  return ["offline", down.length === 1 ? `${down[0].name} is ${down[0].state}` : `${down.length} of ${cameras.length} are down`];
}

async function refreshState() {
  try {
    state = await get("state", {}, STATE_PATIENCE_MS);
  } catch (error) {
    const silence = ["No answer", "The daemon does not answer. What is shown here may be out of date."];
    const changed = ["Signed out", "The token has changed. Reload the page, and give the new one as the password."];
    const [words, problem] = error.status === 401 ? changed : error.status ? ["Refused", error.message] : silence;
    showStatus("offline", words, [problem]);
    return showSilence();
  }
  showStatus(...summary(state.cameras), state.problems);
  showCameras(state.cameras);
  showView();
}

addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.closest("input, dialog")) return;
  event.preventDefault();
  if (document.body.dataset.view === "cameras") go({ view: "history" });
  byId("text").focus();
});
bindLinks(byId("views"), "view");
byId("views").addEventListener("click", () => scrollTo(0, 0));
onAddress(showView);
narrow.onchange = showView;
repeat(refreshState, 700);
repeat(refreshViews, 170);
repeat(() => refreshHistory(state?.seq), 400);
