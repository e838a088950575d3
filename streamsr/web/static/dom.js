// Anyone can hold a sign up to a camera, so text only ever goes into textContent.

export const byId = (id) => document.getElementById(id);

export function make(tag, className = "", text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

export function svg(tag, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return element;
}

export const polygon = (className, corners) => svg("polygon", { class: className, points: corners.join(" ") });

export function fromTemplate(id) {
  const root = byId(id).content.firstElementChild.cloneNode(true);
  return [root, (selector) => root.querySelector(selector)];
}

// Elements that stay are not moved, so they keep their focus.
export function arrange(parent, children) {
  const wanted = new Set(children);
  [...parent.children].filter((child) => !wanted.has(child)).forEach((child) => child.remove());
  children.forEach((child, place) => {
    if (parent.children[place] !== child) parent.insertBefore(child, parent.children[place] ?? null);
  });
}

export function say(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

// The list is left alone if it has these texts already, so that a screen reader does not repeat them.
export function sayAll(list, texts, tag = "li", className = "") {
  const shown = [...list.children].map((child) => child.textContent);
  if (JSON.stringify(shown) !== JSON.stringify(texts)) list.replaceChildren(...texts.map((text) => make(tag, className, text)));
}

export function isInSight(element) {
  const box = element.getBoundingClientRect();
  return box.width > 0 && box.bottom > 0 && box.top < innerHeight;
}

export const percent = (share) => `${100 * share}%`;
export const sureness = (confidence) => `${Math.floor(100 * confidence + 1e-6)}% sure`;
export const amount = ({ value, unit }) => (value === null ? "unreadable" : `${value} ${unit ?? ""}`.trim());
export const moment = (date) => date.toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });
