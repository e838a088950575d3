// One sighting, passage, alert or value in the history.
import { put, url } from "./api.js";
import { amount, fromTemplate, make, moment, say, sayAll, sureness } from "./dom.js";

const RETRY_MS = [2000, 60000];

function title(item) {
  if ("name" in item) return `${item.name}: ${amount(item)}`;
  if ("text" in item) return item.text || "Nothing could be read";
  return `${item.camera} is ${item.state}`;
}

function tags(item) {
  const lacksPlate = item.plate === null && item.text && "no plate read";
  const match = item.match === "near" && "near match";
  return [item.exact === false && `inexact: near ${item.listed}`, match, lacksPlate, "original" in item && `corrected from ${item.original || "nothing"}`];
}

function facts(kind, item) {
  const lettering = kind === "passages" && item.plate ? item.lines.filter((line) => !isPartOf(line.text, item.original ?? item.plate)) : [];
  const place = item.file && `${item.file} at ${(item.first_seen ?? item.pts).toFixed(1)} s`;
  const sure = item.text && !("original" in item) && sureness(item.confidence);
  return [item.camera, place, item.zones?.join(" → "), sure, ...lettering.map((line) => `“${line.text}”`)];
}

const isPartOf = (text, plate) => plate.replaceAll(" ", "").includes(text.replaceAll(" ", ""));

// A picture that fails is tried again, ever more slowly, for as long as its card is on the page.
function load(image, address, waitMs = RETRY_MS[0]) {
  image.onerror = () => setTimeout(() => image.isConnected && load(image, address, Math.min(2 * waitMs, RETRY_MS[1])), waitMs);
  // A browser would not fetch an address again that it has shown, but it does not send what follows the #.
  image.src = `${address}#${performance.now()}`;
}

export class Card {
  constructor(kind, item) {
    this.kind = kind;
    [this.root, this.find] = fromTemplate("history-card");
    const columns = Object.entries(item.columns ?? {}).filter(([, cell]) => cell);
    this.find("dl").append(...columns.flatMap(([name, cell]) => [make("dt", "", name), make("dd", "", cell)]));
    this.find(".correct").hidden = !["sightings", "passages"].includes(kind);
    this.find(".correct").onclick = () => this.toggleForm(this.find("form").hidden);
    this.find("form").addEventListener("keydown", (event) => event.key === "Escape" && this.toggleForm(false));
    this.find("form").onsubmit = (event) => this.correct(event, this.find("input").value);
    this.find(".revert").onclick = (event) => this.correct(event, "");
    this.show(item);
  }

  show(item) {
    const before = this.item;
    const { find } = this;
    // A recording's `time` is only when it was stored.
    const stamp = "file" in item ? item.recorded : item.time;
    const rules = item.rule ? [[item.rule, "name" in item && item.state].filter(Boolean).join(": ")] : (item.alerts ?? []).map((rule) => `alert: ${rule}`);
    this.item = item;
    say(find(".text"), title(item));
    say(find("time"), stamp ? moment(new Date(stamp)) : "time unknown");
    find("time").dateTime = stamp ?? "";
    sayAll(find(".rules"), rules, "span", item.state === "cleared" ? "pill online" : "pill alert");
    sayAll(find(".tags"), tags(item).filter(Boolean), "span", "pill");
    say(find(".facts"), facts(this.kind, item).filter(Boolean).join(" · "));
    find(".revert").hidden = !("original" in item);
    const looks = (one) => JSON.stringify([one?.pictures, one?.original ?? one?.text]);
    if (looks(before) !== looks(item)) this.showPictures();
    return this;
  }

  // The item comes from a request with no text to match, so how it matched is kept.
  update(item) {
    return this.show({ ...item, match: this.item.match });
  }

  showPictures() {
    const { find, item, kind } = this;
    const kept = item.pictures ?? [];
    const isPassage = kind === "passages" || "passage" in item;
    const address = (id, name) => url(`${isPassage ? "passages" : "sightings"}/${encodeURIComponent(id)}/${name}.jpg`);
    find(".pictures").hidden = find(".proof").hidden = !kept.length;
    find(".pruned").hidden = !item.pictures || kept.length > 0;
    find(".scene").hidden = !kept.includes("scene");
    if (!kept.length) return;
    if (kept.includes("scene")) load(find(".scene img"), (find(".scene").href = address(item.id, "scene")));
    for (const name of ["frame", "reconstruction"]) {
      const images = (kind === "alerts" && !isPassage ? (item.lines ?? [item.id]) : [item.id]).map((id) => {
        const image = Object.assign(make("img"), { loading: "lazy", alt: name === "frame" ? "The text in one frame" : "The text, reconstructed" });
        load(image, address(id, name));
        return image;
      });
      find(`.${name} div`).replaceChildren(...images);
    }
    say(find(".frame span"), item.height_px ? `${item.height_px.toFixed(1)} px high` : "");
    say(find(".reconstruction span"), item.frames ? `from ${item.frames} ${item.frames === 1 ? "frame" : "frames"}` : "");
    find(".proof").href = kind === "alerts" ? url(`alerts/${item.seq}/proof.jpg`) : address(item.id, "proof");
    find(".proof").download = `${item.camera} ${(item.recorded ?? item.time).slice(0, 10)} ${item.seq}.jpg`;
  }

  toggleForm(isOpen) {
    const { find } = this;
    find("form").hidden = !isOpen;
    find(".correct").setAttribute("aria-expanded", isOpen);
    find("input").value = this.item.text;
    say(find(".result"), "");
    find(isOpen ? "input" : ".correct").focus();
    if (isOpen) find("input").select();
  }

  async correct(event, text) {
    event.preventDefault();
    try {
      this.update(await put(`${this.kind}/${encodeURIComponent(this.item.id)}/correction`, { text }));
      this.toggleForm(false);
    } catch (error) {
      say(this.find(".result"), error.message);
    }
  }
}
