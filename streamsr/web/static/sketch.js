// Draws and changes shapes on the editor's picture, by pointer or by keyboard.
import { arrange, make, percent } from "./dom.js";
import { drawShapes, isBox, isWhole, reshape, share } from "./shapes.js";

const MAX_CORNERS = 200;
const MOVES = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const moved = (point, move, step) => point.map((value, axis) => share(value + step * move[axis]));
const place = (element, [x, y]) => Object.assign(element.style, { left: percent(x), top: percent(y) });

export class Sketch {
  shapes = [];
  selected = null;
  // While it is drawing, a click adds a corner. Otherwise a click selects a shape.
  isDrawing = false;
  // While the pointer is down, this is given each place that it reaches.
  drag = null;
  cursor = [0.5, 0.5];

  constructor(picture, onChange) {
    Object.assign(this, { picture, onChange });
    [this.outlines, this.handles, this.cross] = [".shapes", ".handles", ".cursor"].map((one) => picture.querySelector(one));
    picture.onpointerdown = (event) => this.press(event);
    picture.onpointermove = (event) => this.drag?.(this.pointOf(event));
    picture.onpointerup = picture.onpointercancel = () => this.release();
    picture.onkeydown = (event) => this.type(event);
  }

  select(shape, isDrawing = false) {
    Object.assign(this, { selected: shape, isDrawing });
    this.draw();
  }

  undo() {
    this.isDrawing = true;
    this.change(this.selected.corners.slice(0, -1));
  }

  draw() {
    drawShapes(this.outlines, this.shapes, this.selected);
    const handles = (this.selected?.corners ?? []).map((corner, number) => {
      const handle = this.handles.children[number] ?? make("button");
      handle.setAttribute("aria-label", `Corner ${number + 1}. Arrow keys move it, and Delete removes it.`);
      place(handle, corner);
      return handle;
    });
    arrange(this.handles, handles);
    place(this.cross, this.cursor);
    this.picture.classList.toggle("drawing", this.isDrawing);
    this.onChange();
  }

  change(corners) {
    reshape(this.selected, corners.slice(0, MAX_CORNERS));
    this.draw();
  }

  moveCorner(number, point) {
    this.change(this.selected.corners.with(number, point));
  }

  pointOf(event) {
    const box = this.picture.getBoundingClientRect();
    return [share((event.clientX - box.left) / box.width), share((event.clientY - box.top) / box.height)];
  }

  press(event) {
    if (event.button) return;
    const [point, corner] = [this.pointOf(event), [...this.handles.children].indexOf(event.target)];
    if (corner >= 0) this.drag = (to) => this.moveCorner(corner, to);
    else if (this.isDrawing) this.addCorner(point);
    else this.grab(this.shapes[[...this.outlines.children].indexOf(event.target)] ?? null, point);
    this.picture.setPointerCapture(event.pointerId);
  }

  // A box is dragged out from its first corner, or is given its two corners one by one.
  addCorner(point) {
    const corners = [...this.selected.corners, point];
    const dragged = isBox(this.selected) ? 1 : corners.length - 1;
    this.change(corners.slice(0, dragged + 1));
    const isTremor = (to) => this.selected.corners.length <= dragged && Math.hypot(to[0] - point[0], to[1] - point[1]) < 0.01;
    this.drag = (to) => isTremor(to) || this.change([...corners.slice(0, dragged), to]);
  }

  // Only a shape that was selected already moves, so that choosing one cannot nudge it.
  grab(shape, from) {
    if (!shape || shape !== this.selected) return this.select(shape);
    const { corners } = shape;
    this.drag = (to) => {
      const move = [0, 1].map((axis) => {
        const values = corners.map((corner) => corner[axis]);
        return Math.min(Math.max(to[axis] - from[axis], -Math.min(...values)), 1 - Math.max(...values));
      });
      this.change(corners.map((corner) => moved(corner, move, 1)));
    };
  }

  release() {
    this.drag = null;
    if (this.isDrawing && isBox(this.selected) && isWhole(this.selected)) this.select(this.selected);
  }

  type(event) {
    const [move, corner] = [MOVES[event.key], [...this.handles.children].indexOf(event.target)];
    const step = event.shiftKey ? 0.005 : corner >= 0 ? 0.01 : 0.05;
    if (corner >= 0 && move) this.moveCorner(corner, moved(this.selected.corners[corner], move, step));
    else if (corner >= 0 && event.key === "Delete") this.removeCorner(corner);
    else if (!this.isDrawing) return;
    else if (move) this.cursor = moved(this.cursor, move, step);
    else if (event.key === "Enter" || event.key === " ") this.addCorner(this.cursor);
    else if (event.key === "Backspace") this.undo();
    else if (event.key === "Escape") this.isDrawing = false;
    else return;
    event.preventDefault();
    this.release();
    this.draw();
  }

  removeCorner(number) {
    this.change(this.selected.corners.toSpliced(number, 1));
    this.isDrawing = !isWhole(this.selected);
    this.picture.focus();
  }
}
