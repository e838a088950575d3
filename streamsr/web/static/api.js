// The page's only way to the daemon. Every path is relative, so a proxy may put it under a prefix.
import { byId, say } from "./dom.js";

const PATIENCE_MS = 25000;
const SECRET_KEY = `streamsr secret ${location.pathname}`;

// `status` is 0 if the daemon did not answer.
export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

// A list in `query` repeats its key, and what is empty is left out.
export function url(path, query = {}) {
  const pairs = Object.entries(query).flatMap(([key, value]) => [value].flat().map((one) => [key, one]));
  // An address that was opened with a password in it cannot be the base of a fetch.
  const address = new URL(`api/v1/${path}`, location.origin + location.pathname);
  address.search = new URLSearchParams(pairs.filter(([, value]) => value !== "" && value != null));
  return address.href;
}

async function request(address, { headers, patienceMs = PATIENCE_MS, ...options }) {
  const signal = AbortSignal.timeout(patienceMs);
  const response = await fetch(address, { ...options, headers: { ...headers, "X-Requested-With": "page" }, signal }).catch(() => null);
  // These two statuses are a proxy's way to say the same.
  if (!response || [502, 504].includes(response.status)) throw new Refusal(0, "The daemon does not answer.");
  if (!response.ok) throw new Refusal(response.status, await response.text());
  return response.json();
}

export const get = (path, query, patienceMs) => request(url(path, query), { patienceMs });

// This asks for the owner's secret until it is right, and keeps it while the tab is open.
export async function put(path, body) {
  for (let tries = 0; ; tries++) {
    const headers = { "Content-Type": "application/json", "X-Streamsr-Secret": sessionStorage.getItem(SECRET_KEY) ?? "" };
    try {
      return await request(url(path), { method: "PUT", headers, body: JSON.stringify(body), patienceMs: 4 * PATIENCE_MS });
    } catch (error) {
      const file = error.status === 403 && error.message.match(/with the secret in (.*)/)?.[1];
      if (!file) throw error;
      sessionStorage.setItem(SECRET_KEY, await askForSecret(file, tries > 0));
    }
  }
}

function askForSecret(file, wasWrong) {
  const [dialog, form, input] = ["secret-dialog", "secret-form", "secret"].map(byId);
  say(byId("secret-command"), `cat ${/^[\w./-]+$/.test(file) ? file : `'${file.replaceAll("'", "'\\''")}'`}`);
  say(byId("secret-wrong"), wasWrong ? "That is not the secret." : "");
  input.value = "";
  dialog.returnValue = "";
  dialog.showModal();
  form.onsubmit = (event) => {
    event.preventDefault();
    dialog.close("given");
  };
  byId("secret-cancel").onclick = () => dialog.close();
  return new Promise((resolve, reject) => {
    const refusal = new Refusal(403, "Nothing was changed, as that needs the owner's secret.");
    dialog.onclose = () => (dialog.returnValue ? resolve(input.value.replace(/[^!-~]/g, "")) : reject(refusal));
  });
}

// A tab that is out of sight asks for nothing. `work` may return a longer pause.
export async function repeat(work, pauseMs) {
  for (;;) {
    const waitMs = document.hidden ? 500 : await work().catch((error) => (error instanceof Refusal || reportError(error), 1000));
    await new Promise((resolve) => setTimeout(resolve, waitMs ?? pauseMs));
  }
}
