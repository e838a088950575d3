// The list of what was read. It grows as it is scrolled, and takes in news only while nobody is reading it.
import { onAddress } from "./address.js";
import { get, url } from "./api.js";
import { Card } from "./card.js";
import { refreshCharts } from "./chart.js";
import { arrange, byId, isInSight, say } from "./dom.js";
import { filters, kind, refreshNames } from "./filters.js";

const PAGE = 30;
const MAX_CARDS = 300;
const AGAIN_MS = 10000;
const NOTHING = {
  sightings: "Nothing has been read yet.",
  passages: "Nothing has gone by yet.",
  alerts: "No rule has matched yet. Each rule is a [rules.NAME] table in the config.",
  values: "No value has been read yet. Choose Set up on a camera, and draw a box around a number.",
};
const [feed, older, news] = ["feed", "older", "news"].map(byId);

// A listing is what has been fetched for one kind and one set of filters.
class Listing {
  cards = [];
  next = null;
  // The first page as it last was, until it is shown.
  newest = null;
  isCut = false;
  isBusy = false;
  refreshed = { seq: undefined, at: -Infinity, costMs: 0 };

  constructor() {
    Object.assign(this, { kind: kind(), filters: filters() });
    this.key = JSON.stringify([this.kind, this.filters]);
  }

  fetch(more) {
    return get(this.kind, { ...this.filters, limit: PAGE, ...more });
  }

  cardFor(item) {
    return this.cards.find((card) => card.item.seq === item.seq)?.show(item) ?? new Card(this.kind, item);
  }

  async refresh(seq) {
    const started = performance.now();
    try {
      this.newest = await this.fetch();
      this.fault = "";
    } catch (error) {
      this.fault = `This cannot be shown: ${error.message}`;
    }
    this.refreshed = { seq, at: performance.now(), costMs: performance.now() - started };
    for (const item of this.newest?.items ?? []) this.cards.find((card) => card.item.seq === item.seq)?.show(item);
  }

  // Older cards change too: they end, are corrected, lose their pictures, or are forgotten.
  async refreshInSight() {
    const shown = ["sightings", "passages"].includes(this.kind) ? this.cards.filter((card) => isInSight(card.root)) : [];
    if (!shown.length) return;
    const { items } = await get(this.kind, { id: shown.map((card) => card.item.id), limit: shown.length });
    const kept = new Set(items.map((item) => shown.find((card) => card.item.id === item.id).update(item)));
    this.cards = this.cards.filter((card) => kept.has(card) || !shown.includes(card));
  }

  showNewest() {
    const { items, next } = this.newest;
    const end = next && !this.isCut ? this.cards.findIndex((card) => card.item.seq === items.at(-1).seq) : -1;
    const cards = [...items.map((item) => this.cardFor(item)), ...(end < 0 ? [] : this.cards.slice(end + 1))];
    const startsAgain = end < 0 || cards.length > MAX_CARDS;
    Object.assign(this, startsAgain ? { cards: cards.slice(0, items.length), next } : { cards }, { newest: null, isCut: false });
  }

  async extend() {
    const { items, next } = await this.fetch({ cursor: this.next });
    const cards = [...new Set([...this.cards, ...items.map((item) => this.cardFor(item))])];
    Object.assign(this, { next, cards: cards.slice(-MAX_CARDS), isCut: this.isCut || cards.length > MAX_CARDS });
  }
}

let listing = { key: "" };
let latestSeq;
let namedAt = -Infinity;

function isBeingRead() {
  const isPointedAt = matchMedia("(hover: hover)").matches && feed.matches(":hover");
  return listing.cards.length > 0 && (feed.getBoundingClientRect().top < 0 || isPointedAt || feed.contains(document.activeElement));
}

// The first card in sight stays where it is, whatever is taken away above it.
function draw() {
  const { cards, newest, next, isCut, fault, refreshed } = listing;
  const anchor = cards.find((card) => card.root.isConnected && isInSight(card.root))?.root;
  const [top, keepsPlace] = [anchor?.getBoundingClientRect().top, anchor && feed.getBoundingClientRect().top < 0];
  arrange(feed, cards.map((card) => card.root));
  if (keepsPlace) scrollBy(0, anchor.getBoundingClientRect().top - top);
  const count = newest?.items.filter((item) => !cards.some((card) => card.item.seq === item.seq)).length;
  say(news, isCut ? "Back to the newest" : `${count}${count === PAGE ? "+" : ""} new`);
  news.hidden = !(isCut || count);
  older.hidden = !next;
  const nothing = Object.values(listing.filters).some(Boolean) ? `No ${listing.kind} match these filters.` : NOTHING[listing.kind];
  say(byId("empty"), cards.length || refreshed.at < 0 ? "" : fault || nothing);
}

async function exclusively(work) {
  const mine = listing;
  if (mine.isBusy) return;
  mine.isBusy = true;
  await work(mine).finally(() => (mine.isBusy = false));
  if (mine === listing) draw();
}

// A search for a text is repeated less often, so that it takes at most a tenth of the daemon's time.
export async function refreshHistory(seq = latestSeq) {
  latestSeq = seq;
  if (!byId("past").offsetWidth) return;
  await exclusively(async (mine) => {
    const ageMs = performance.now() - mine.refreshed.at;
    const isRested = !mine.filters.text || ageMs > 10 * mine.refreshed.costMs;
    if (isRested && (seq !== mine.refreshed.seq || ageMs > AGAIN_MS)) await mine.refresh(seq);
    if (mine.newest && !isBeingRead()) mine.showNewest();
    if (mine.next && older.getBoundingClientRect().top < 2 * innerHeight && !older.hidden) await mine.extend();
  });
  if (performance.now() - namedAt > AGAIN_MS) {
    namedAt = performance.now();
    await Promise.all([refreshNames(), exclusively((mine) => mine.refreshInSight())]);
  }
  await refreshCharts(listing.kind === "values" && listing.filters, listing.cards.map((card) => card.item));
}

news.onclick = async () => {
  const mine = listing;
  await mine.refresh(latestSeq);
  if (mine.newest) mine.showNewest();
  scrollTo(0, 0);
  draw();
};
older.onclick = () => exclusively((mine) => mine.extend()).catch(() => {});
onAddress(() => {
  const wanted = new Listing();
  if (wanted.key === listing.key) return;
  listing = wanted;
  feed.dataset.kind = listing.kind;
  byId("export").href = url(`${listing.kind}.csv`, listing.filters);
  draw();
  refreshHistory().catch(() => {});
});
