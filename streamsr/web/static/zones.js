// Draws a zone or a mask on a camera's picture, and gives the lines for the config.
import { polygon } from "./dom.js";

const MOVES = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const share = (value) => Math.round(1000 * Math.min(1, Math.max(0, value))) / 1000;
const key = (name) => (/^[\w-]+$/.test(name) ? name : JSON.stringify(name));
const list = (value) => JSON.stringify(value).replaceAll(",", ", ");

export function attachEditor(find, camera) {
  const [picture, button, kind, name] = [".picture", ".draw", ".editor select", ".editor input"].map(find);
  let corners = [];
  let cursor = [0.5, 0.5];
  const isOpen = () => !find(".editor").hidden;

  function lines() {
    if (corners.length < 3) return "# Mark at least three corners.";
    const table = `# Under [cameras.${key(camera().name)}]`;
    if (kind.value === "mask") return `${table}, in place of any masks line\nmasks = ${list([...camera().masks, corners])}`;
    return `${table}\nzones.${key(name.value.trim() || "zone")} = ${list(corners)}`;
  }

  function show() {
    const dot = ([x, y], reach) => polygon("", [[x - reach, y], [x, y - 1.6 * reach], [x + reach, y], [x, y + 1.6 * reach]]);
    const marks = [polygon("", corners), ...corners.map((corner) => dot(corner, 0.004)), dot(cursor, 0.01)];
    find(".sketch").replaceChildren(...(isOpen() ? marks : []));
    find("pre").textContent = lines();
    name.hidden = kind.value === "mask";
  }

  function toggle() {
    find(".editor").hidden = isOpen();
    button.setAttribute("aria-expanded", isOpen());
    corners = [];
    const attributes = { tabindex: 0, role: "application", "aria-label": "Arrow keys move, and Enter adds a corner" };
    for (const [attribute, value] of Object.entries(attributes)) {
      isOpen() ? picture.setAttribute(attribute, value) : picture.removeAttribute(attribute);
    }
    (isOpen() ? picture : button).focus();
    show();
  }

  function change(next) {
    corners = next.slice(0, 200);
    show();
  }

  button.onclick = toggle;
  kind.onchange = name.oninput = show;
  find(".undo").onclick = () => change(corners.slice(0, -1));
  find(".copy").onclick = () => {
    getSelection().selectAllChildren(find("pre"));
    navigator.clipboard?.writeText(lines());
  };
  picture.onclick = (event) => {
    if (!isOpen()) return;
    const box = picture.getBoundingClientRect();
    cursor = [share((event.clientX - box.left) / box.width), share((event.clientY - box.top) / box.height)];
    change([...corners, cursor]);
  };
  picture.onkeydown = (event) => {
    const move = MOVES[event.key];
    if (move) cursor = cursor.map((value, axis) => share(value + move[axis] * (event.shiftKey ? 0.005 : 0.05)));
    else if (event.key === "Enter" || event.key === " ") change([...corners, cursor]);
    else if (event.key === "Backspace") change(corners.slice(0, -1));
    else if (event.key === "Escape") toggle();
    else return;
    event.preventDefault();
    show();
  };
}
