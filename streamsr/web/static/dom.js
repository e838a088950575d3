// Anyone can hold a sign up to a camera, so text only ever goes into textContent.

export function make(tag, className = "", text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

export function polygon(className, corners) {
  const shape = document.createElementNS("http://www.w3.org/2000/svg", "polygon");
  shape.setAttribute("class", className);
  shape.setAttribute("points", corners.join(" "));
  return shape;
}

export function fromTemplate(id) {
  const root = document.getElementById(id).content.firstElementChild.cloneNode(true);
  return [root, (selector) => root.querySelector(selector)];
}

// Elements that stay are not moved, so they keep their focus.
export function arrange(parent, children) {
  [...parent.children].filter((child) => !children.includes(child)).forEach((child) => child.remove());
  children.forEach((child, place) => parent.children[place] === child || parent.insertBefore(child, parent.children[place] ?? null));
}

export function say(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

export async function get(path, query = []) {
  // An address that was opened with a password in it cannot be the base of a fetch.
  const url = new URL(`api/${path}?${new URLSearchParams(query)}`, location.origin + location.pathname);
  const response = await fetch(url, { signal: AbortSignal.timeout(10000) });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

// A tab that is out of sight asks for nothing.
export async function repeat(work, pauseMs) {
  for (;;) {
    const failed = document.hidden || (await work().then(() => false, () => true));
    await new Promise((resolve) => setTimeout(resolve, failed ? 1000 : pauseMs));
  }
}
