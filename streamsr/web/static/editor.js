// The editor of one camera's zones, masks and values.
import { get, put, repeat } from "./api.js";
import { arrange, byId, fromTemplate, say } from "./dom.js";
import { KINDS, boxOf, isBox, isWhole, reshape, setupOf, shapesOf } from "./shapes.js";
import { Sketch } from "./sketch.js";

const HINTS = {
  none: "Add a shape, or choose one to change it. With no zone, the whole picture is read.",
  polygon: "Click each corner. With a keyboard, the arrows move, finely with Shift, and Enter adds a corner.",
  box: "Drag a box around the number. With a keyboard, the arrows move, and Enter marks each of two corners.",
  selected: "Drag a corner, or the whole shape. With a keyboard, Enter in its name goes to its corners, and the arrows move them.",
};
const dialog = byId("editor");
const find = (selector) => dialog.querySelector(selector);
const rows = new WeakMap();
const sketch = new Sketch(find(".picture"), showShapes);
let camera = "";
// This is the setup as it was loaded or last saved, in JSON.
let stored = "";
// A camera that gives no picture has no known size, so its shapes can only be renamed or deleted.
let hasSize = false;

const setupPath = () => `cameras/${encodeURIComponent(camera)}/setup`;
const setup = () => ({ ...setupOf(sketch.shapes.filter(isWhole)), text: byId("reads-text").checked || !sketch.shapes.some(isBox) });

export async function openEditor(name) {
  camera = name;
  say(find("h2"), `Set up ${name}`);
  find("img").hidden = true;
  showResult({ message: "" });
  load({ zones: {}, masks: {}, values: {}, text: true }, null);
  find("fieldset").disabled = true;
  dialog.showModal();
  try {
    const [given, { views }] = await Promise.all([get(setupPath()), get("views", { camera })]);
    load(given, views[0]);
    find("fieldset").disabled = false;
    find("[data-kind]").focus();
  } catch (error) {
    showResult({ message: error.message });
  }
}

function load(given, view) {
  hasSize = Boolean(view);
  if (view) showPicture(view);
  say(find(".cover"), view ? "" : "There is no picture to draw on.");
  sketch.shapes = shapesOf(given, view ?? { width: Infinity, height: Infinity });
  byId("reads-text").checked = given.text;
  stored = JSON.stringify(setup());
  sketch.select(null);
}

function showPicture(view) {
  Object.assign(find("img"), { src: `data:image/jpeg;base64,${view.jpeg}`, hidden: false });
  find(".picture").style.setProperty("--aspect", view.width / view.height);
}

function newRow(shape) {
  const [row, part] = fromTemplate("shape-row");
  const [name, unit] = [part(".name"), part(".unit")];
  row.classList.add(KINDS[shape.kind]);
  say(part(".kind"), KINDS[shape.kind]);
  name.value = shape.name;
  name.oninput = () => (shape.name = name.value.trim());
  name.addEventListener("keyup", (event) => event.key === "Enter" && find(".handles button")?.focus());
  Object.assign(unit, { hidden: !isBox(shape), value: shape.settings?.unit ?? "" });
  unit.oninput = () => (shape.settings.unit = unit.value.trim() || undefined);
  row.addEventListener("focusin", () => shape === sketch.selected || sketch.select(shape));
  part(".redraw").disabled = !hasSize;
  part(".redraw").onclick = () => startDrawing(shape);
  part(".delete").onclick = () => {
    sketch.shapes = sketch.shapes.filter((one) => one !== shape);
    sketch.select(null);
    find("[data-kind]").focus();
  };
  return rows.set(shape, row).get(shape);
}

function showShapes() {
  const { shapes, selected, isDrawing } = sketch;
  arrange(byId("shapes"), shapes.map((shape) => rows.get(shape) ?? newRow(shape)));
  for (const shape of shapes) rows.get(shape).classList.toggle("selected", shape === selected);
  say(find(".hint"), HINTS[!selected ? "none" : !isDrawing ? "selected" : isBox(selected) ? "box" : "polygon"]);
  byId("undo").disabled = !hasSize || !selected?.corners.length;
  byId("reads-text").parentElement.hidden = !shapes.some(isBox);
  for (const button of dialog.querySelectorAll("[data-kind]")) button.disabled = !hasSize;
  if (!(selected && isBox(selected))) say(find(".trial"), "");
}

function startDrawing(shape) {
  reshape(shape, []);
  sketch.select(shape, true);
  find(".picture").focus({ preventScroll: true });
}

function add(kind) {
  let number = 1;
  while (sketch.shapes.some((shape) => shape.name === `${KINDS[kind]}${number}`)) number++;
  const shape = { kind, name: `${KINDS[kind]}${number}`, settings: {} };
  sketch.shapes = [...sketch.shapes.filter((one) => one.corners.length), shape];
  startDrawing(shape);
}

function mistake() {
  for (const shape of sketch.shapes) {
    const noun = KINDS[shape.kind];
    if (!shape.name) return `A ${noun} has no name.`;
    if (sketch.shapes.some((one) => one !== shape && one.kind === shape.kind && one.name === shape.name)) return `Two ${noun}s are named ${shape.name}.`;
    if (!isWhole(shape)) return `${shape.name} needs ${isBox(shape) ? "a box" : "three corners"}. Finish it, or delete it.`;
  }
}

function showResult({ message, saved, config }) {
  say(find(".result"), message);
  find(".result").className = `result ${saved ? "good" : config ? "" : "bad"}`;
  find(".config").hidden = !config;
  say(find("pre"), config ?? "");
  byId("download").href = `data:application/toml;charset=utf-8,${encodeURIComponent(config ?? "")}`;
  if (message) find(".result").scrollIntoView({ block: "nearest" });
}

async function save() {
  if (mistake()) return showResult({ message: mistake() });
  sketch.select(null);
  showResult({ message: "Saving", saved: true });
  try {
    const sent = setup();
    showResult(await put(setupPath(), sent));
    stored = JSON.stringify(sent);
  } catch (error) {
    showResult({ message: `Not saved. ${error.message}` });
  }
}

// The picture stands still while a shape is drawn or dragged. A value's box is read meanwhile.
async function refresh() {
  if (!dialog.open || find("fieldset").disabled) return;
  const shape = sketch.selected;
  const box = shape && isBox(shape) && isWhole(shape) ? boxOf(shape) : [];
  const [name, { views }] = [camera, await get("views", { camera, box })];
  if (!views[0] || name !== camera) return;
  if (!hasSize) return JSON.stringify(setup()) === stored ? load(views[0].setup, views[0]) : undefined;
  if (!sketch.drag && !sketch.isDrawing) showPicture(views[0]);
  const { trial } = views[0];
  if (trial && shape === sketch.selected) say(find(".trial"), trial.text === null ? "No sure number in the box" : `Reads ${trial.text}`);
}

function close(event) {
  event.preventDefault();
  if (JSON.stringify(setup()) === stored || confirm("Close, and lose the changes?")) dialog.close();
}

for (const button of dialog.querySelectorAll("[data-kind]")) button.onclick = () => add(button.dataset.kind);
byId("undo").onclick = () => sketch.undo();
byId("save").onclick = save;
byId("close").onclick = dialog.oncancel = close;
repeat(refresh, 250);
