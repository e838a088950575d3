// A camera's zones, masks and values as shapes, whose corners are shares of the picture's sides.
// A value's box has two corners. A shape that is not changed keeps the form that the config gave it.
import { polygon } from "./dom.js";

export const KINDS = { zones: "zone", masks: "mask", values: "value" };

export const share = (value) => Math.round(10000 * Math.min(1, Math.max(0, value))) / 10000;
export const isBox = (shape) => shape.kind === "values";
export const isWhole = (shape) => (isBox(shape) ? shape.corners.length === 2 && !boxOf(shape).includes(0, 2) : shape.corners.length >= 3);

export function shapesOf(setup, { width, height }) {
  const scaled = (numbers, corners) => (numbers.every((one) => one <= 1) ? corners : corners.map(([x, y]) => [x / width, y / height]));
  return Object.keys(KINDS).flatMap((kind) =>
    Object.entries(setup[kind]).map(([name, given]) => {
      if (kind !== "values") return { kind, name, given, corners: scaled(given.flat(), given) };
      const { box, ...settings } = given;
      return { kind, name, given: box, settings, corners: scaled(box, [box.slice(0, 2), [box[0] + box[2], box[1] + box[3]]]) };
    }),
  );
}

export function setupOf(shapes) {
  const entry = (shape) => [shape.name, isBox(shape) ? { ...shape.settings, box: boxOf(shape) } : (shape.given ?? shape.corners)];
  return Object.fromEntries(Object.keys(KINDS).map((kind) => [kind, Object.fromEntries(shapes.filter((one) => one.kind === kind).map(entry))]));
}

export function reshape(shape, corners) {
  Object.assign(shape, { given: null, corners: corners.map((corner) => corner.map(share)) });
}

export function boxOf({ given, corners: [[x1, y1], [x2, y2]] }) {
  return given ?? [Math.min(x1, x2), Math.min(y1, y2), Math.abs(x2 - x1), Math.abs(y2 - y1)].map(share);
}

export function outlineOf({ kind, corners }) {
  if (kind !== "values" || corners.length < 2) return corners;
  const [[x1, y1], [x2, y2]] = corners;
  return [[x1, y1], [x2, y1], [x2, y2], [x1, y2]];
}

export function drawShapes(group, shapes, selected) {
  group.replaceChildren(...shapes.map((shape) => polygon(`${KINDS[shape.kind]}${shape === selected ? " selected" : ""}`, outlineOf(shape))));
}
