// The page's address holds its view and its filters, so that they can be reloaded and linked.

const listeners = [];

export const address = () => Object.fromEntries(new URLSearchParams(location.search));

export function linkTo(changes) {
  return `?${new URLSearchParams(Object.entries({ ...address(), ...changes }).filter(([, value]) => value))}`;
}

// Typing replaces the address, or each letter would be a step back.
export function go(changes, { replace = false } = {}) {
  if (linkTo(changes) === linkTo({})) return;
  history[replace ? "replaceState" : "pushState"](null, "", linkTo(changes));
  listeners.forEach((listener) => listener());
}

export function onAddress(listener) {
  listeners.push(listener);
  addEventListener("popstate", listener);
  listener();
}

// Each link in `nav` chooses its `data-value` for `key`. They stay real links, which open in a new tab too.
export function bindLinks(nav, key) {
  for (const link of nav.querySelectorAll("a")) {
    onAddress(() => (link.href = linkTo({ [key]: link.dataset.value })));
    link.onclick = (event) => {
      if (event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      go({ [key]: link.dataset.value });
    };
  }
}

export function markCurrent(nav, value) {
  for (const link of nav.querySelectorAll("a")) link.setAttribute("aria-current", link.dataset.value === value);
}
