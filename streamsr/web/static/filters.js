// The history's filters, which follow the page's address and change it.
import { address, bindLinks, go, markCurrent, onAddress } from "./address.js";
import { get } from "./api.js";
import { byId } from "./dom.js";

const KINDS = ["sightings", "passages", "alerts", "values"];
const TYPING_MS = 250;
const [text, span, since, until] = ["text", "span", "since", "until"].map(byId);
const lists = { camera: "cameras", rule: "rules", zone: "zones" };
export let names = { cameras: [], rules: [], zones: [], values: [] };

export const kind = () => (KINDS.includes(address().kind) ? address().kind : KINDS[0]);

// Returns the filters as the API takes them.
export function filters() {
  const { text, camera, rule, zone, since, until } = address();
  return { text, match: text && "near", camera, rule, since, until, zone: kind() === "passages" ? zone : "" };
}

export async function refreshNames() {
  const found = await get("names");
  if (JSON.stringify(found) === JSON.stringify(names)) return;
  names = found;
  showLists();
}

function showLists() {
  for (const [key, list] of Object.entries(lists)) {
    const [select, chosen] = [byId(key), address()[key] ?? ""];
    const options = [...new Set([...names[list], chosen])].filter(Boolean).map((name) => new Option(name, name));
    select.replaceChildren(select.firstElementChild, ...options);
    select.value = chosen;
    select.hidden = !options.length || (key === "zone" && kind() !== "passages");
  }
}

// The address has times in UTC, so that a link means the same in every time zone.
function localTime(stamp) {
  const date = new Date(stamp);
  return isNaN(date) ? "" : new Date(date - 60000 * date.getTimezoneOffset()).toISOString().slice(0, 16);
}

function showAddress() {
  const now = address();
  const isPreset = !now.until && [...span.options].some((option) => option.value === (now.since ?? ""));
  if (text.value.trim() !== (now.text ?? "") && !typing) text.value = now.text ?? "";
  if (!byId("between").contains(document.activeElement)) {
    span.value = isPreset ? (now.since ?? "") : "between";
    [since.value, until.value] = [localTime(now.since), localTime(now.until)];
  }
  byId("between").hidden = span.value !== "between";
  markCurrent(byId("kinds"), kind());
  showLists();
}

let typing = 0;

function search() {
  typing = clearTimeout(typing);
  go({ text: text.value.trim() }, { replace: Boolean(address().text) });
}

text.oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(search, TYPING_MS);
};
byId("filters").onsubmit = (event) => {
  event.preventDefault();
  search();
};
for (const key of Object.keys(lists)) byId(key).onchange = () => go({ [key]: byId(key).value });
span.onchange = () => {
  const midnight = new Date(new Date().setHours(0, 0, 0, 0));
  go({ since: span.value === "between" ? midnight.toISOString() : span.value, until: "" });
};
since.onchange = () => go({ since: since.value && new Date(since.value).toISOString() }, { replace: true });
// The last minute counts whole.
until.onchange = () => go({ until: until.value && new Date(`${until.value}:59.999`).toISOString() }, { replace: true });
bindLinks(byId("kinds"), "kind");
onAddress(showAddress);
