// The lines on a live picture: an outline and a label for each, and the whole story of the one that is pointed at.
import { arrange, make, percent, polygon, say, sureness } from "./dom.js";

const MAX_LABELS = 60;
const GAP_PX = 2;
const REASONS = {
  "camera clock": "This is the camera's own clock, which is left out. Set camera_clock = true to publish it.",
  "partly hidden": "Something covers the rest of this text, and a piece is not published.",
  "cut by the edge": "It touches the picture's edge, so it may not be whole. Turn the camera towards it.",
  "too brief": "It left within a few frames. Raise the frame rate, or aim where it slows.",
  "no motion to fuse": "It is tiny, and every frame shows the same pixels. Turn off stabilisation, or zoom in.",
  "too small": "Zoom in, or use the camera's main stream.",
  "too blurred": "Check the focus, the shutter and the bit rate.",
  "too faint": "It hardly stands out from its ground. Check the light and the exposure.",
  "unknown characters": "It is sharp, but its script or typeface is not one that the reader knows. See the language setting.",
  unsure: "The picture has no plain fault, but the reading is below min_confidence.",
};

const kindOf = ({ state }) => (state === "camera clock" ? "ignored" : state in REASONS ? "unread" : state);
const overlaps = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;

function story({ state, text, confidence }) {
  if (state === "read") return `${text}: read, ${sureness(confidence)}.`;
  if (state === "reading") return text ? `Still being read. So far: ${text}` : "Still being read.";
  const guess = text && ["unsure", "cut by the edge", "too brief"].includes(state) ? ` (${text}, ${sureness(confidence)})` : "";
  return `${state[0].toUpperCase()}${state.slice(1)}${guess}. ${REASONS[state]}`;
}

function boundsOf(corners) {
  const [xs, ys] = [0, 1].map((axis) => corners.map((corner) => corner[axis]));
  return { left: Math.min(...xs), right: Math.max(...xs), top: Math.min(...ys), bottom: Math.max(...ys) };
}

// Returns the first place around a line's box that is inside the picture and clear of all that is taken.
function freePlace(box, width, height, picture, taken) {
  const fitted = (left) => Math.max(0, Math.min(left, picture.width - width));
  const [above, below, level] = [box.top - height - GAP_PX, box.bottom + GAP_PX, (box.top + box.bottom - height) / 2];
  const places = [
    ...[box.left, box.right - width].flatMap((left) => [[fitted(left), above], [fitted(left), below]]),
    [box.right + GAP_PX, level],
    [box.left - width - GAP_PX, level],
  ].map(([left, top]) => ({ left, top, right: left + width, bottom: top + height }));
  const isInside = (one) => one.left >= 0 && one.top >= 0 && one.right <= picture.width && one.bottom <= picture.height;
  return places.find((place) => isInside(place) && !taken.some((other) => overlaps(place, other)));
}

export class Overlay {
  marks = [];

  constructor(picture, caption) {
    Object.assign(this, { picture, caption });
    [this.outlines, this.labels, this.spots] = [".outlines", ".labels", ".spots"].map((one) => picture.querySelector(one));
    for (const type of ["pointerover", "pointerout", "focusin", "focusout"]) this.spots.addEventListener(type, () => this.explain());
  }

  show(view) {
    const marks = (view?.lines ?? []).map((line) => {
      const corners = line.polygon.map(([x, y]) => [x / view.width, y / view.height]);
      return { line, corners, box: boundsOf(corners) };
    });
    this.outlines.replaceChildren(...marks.map(({ line, corners }) => polygon(kindOf(line), corners)));
    this.placeSpots(marks);
    this.placeLabels();
    this.explain();
  }

  // A line keeps the button that lay over its place before, and so keeps the focus.
  placeSpots(marks) {
    const fresh = new Set(marks);
    const kept = this.marks.flatMap(({ box, spot }) => {
      const distance = (mark) => Math.hypot(mark.box.left - box.left, mark.box.top - box.top);
      const [heir] = [...fresh].filter((mark) => overlaps(mark.box, box)).sort((a, b) => distance(a) - distance(b));
      return fresh.delete(heir) ? [{ ...heir, spot }] : [];
    });
    const added = [...fresh].sort((a, b) => a.box.top - b.box.top).map((mark) => ({ ...mark, spot: make("button") }));
    this.marks = [...kept, ...added];
    for (const { line, box, spot } of this.marks) {
      const sides = { left: box.left, top: box.top, width: box.right - box.left, height: box.bottom - box.top };
      for (const [side, share] of Object.entries(sides)) spot.style[side] = percent(share);
      spot.setAttribute("aria-label", story(line));
    }
    arrange(this.spots, this.marks.map((mark) => mark.spot));
  }

  // A label that would cover another, or any text, is left out.
  placeLabels() {
    const picture = this.picture.getBoundingClientRect();
    const taken = this.marks.map(({ box }) => ({
      left: box.left * picture.width,
      right: box.right * picture.width,
      top: box.top * picture.height,
      bottom: box.bottom * picture.height,
    }));
    const labels = this.marks.slice(0, MAX_LABELS).map(({ line }) => make("li", kindOf(line), line.state === "read" ? line.text : line.state));
    this.labels.replaceChildren(...labels);
    labels.map((label) => label.getBoundingClientRect()).forEach(({ width, height }, number) => {
      const place = freePlace(taken[number], width, height, picture, taken);
      if (!place) return labels[number].remove();
      Object.assign(labels[number].style, { left: `${place.left}px`, top: `${place.top}px` });
      taken.push(place);
    });
  }

  explain() {
    const pointed = [":hover", ":focus"].map((state) => this.marks.find(({ spot }) => spot.matches(state))).find(Boolean);
    const count = (kind) => this.marks.filter(({ line }) => kindOf(line) === kind).length;
    const unread = count("unread") ? `, ${count("unread")} not. Point at a line to see why.` : ".";
    say(this.caption, pointed ? story(pointed.line) : this.marks.length ? `${count("read")} read${unread}` : "");
    this.caption.classList.toggle("pointed", Boolean(pointed));
  }
}
