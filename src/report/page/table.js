// Elements, number formats, and a table that draws only the rows in view.

// Strings among the children become text nodes, which is the only way that data enters the page.
function h(tag, properties = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name || "div");
  element.className = classes.join(" ");
  for (const [key, value] of Object.entries(properties)) {
    if (key === "style") Object.assign(element.style, value);
    else if (key.startsWith("on")) element[key] = value;
    else element.setAttribute(key, value);
  }
  element.append(...children.flat().filter((child) => child != null && child !== false));
  return element;
}

function bytes(count) {
  let unit = 0;
  for (; count >= 999.95; count /= 1000) ++unit;
  return unit ? `${count.toFixed(1)} ${" kMGTP"[unit]}B` : `${Math.round(count)} B`;
}
const whole = (count) => String(Math.round(count)).replace(/\B(?=(\d{3})+$)/g, ",");
const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
const decibels = (snr) => (snr === Infinity ? "exact" : Number.isFinite(snr) ? `${snr.toFixed(1)} dB` : "no signal");
const percent = (part, all) => `${(all ? (100 * part) / all : 0).toFixed(1)}%`;
const duration = (s) => (s >= 1 ? `${s.toFixed(2)} s` : s >= 1e-3 ? `${(s * 1e3).toFixed(1)} ms` : `${(s * 1e6).toFixed(1)} µs`);
const sum = (rows, value) => rows.reduce((total, row) => total + value(row), 0);
const largest = (rows, value) => rows.reduce((most, row) => Math.max(most, value(row)), 0);

// A figure beside a bar that is `share` full.
function meter(text, share, tone = "plain") {
  const width = `${100 * Math.min(Math.max(share, 0.01), 1)}%`;
  return h("span.meter", {}, h("span", {}, text), h("span.track", {}, h(`i.${tone}`, { style: { width } })));
}

const ROW_HEIGHT = 28;
let collator; // It is slow to make.
const inNaturalOrder = (a, b) => (collator ??= new Intl.Collator("en", { numeric: true })).compare(a, b);

// A column has a title, a CSS grid width, the `key` of a row to sort by, and perhaps the `cell` to show in its place.
// `rising` says whether its first sort is upwards.
class Table {
  // `arrange(words, compare)` gives the rows to show, and `describe(row)` the facts about the one that is selected.
  constructor({ columns, arrange, describe, sortBy, activate = () => {}, role = "grid" }) {
    Object.assign(this, { arrange, describe, activate, columns: columns.filter(Boolean), words: [], rows: [] });
    this.head = h(".row.head", { role: "row" });
    this.body = h(".body", { role: "rowgroup" });
    this.scroller = h(".scroller", { role, tabindex: 0, onscroll: () => this.draw(), onkeydown: (e) => this.key(e) });
    this.scroller.style.setProperty("--columns", this.columns.map((column) => column.width).join(" "));
    this.scroller.append(this.head, this.body);
    this.facts = h("dl.facts");
    this.element = h("div", {}, this.scroller, this.facts);
    this.order = this.columns.find((column) => column.title === sortBy);
    this.rising = this.order?.rising;
  }

  // Each column is sorted one way, then the other, and then the rows are as the program has them.
  sort(column) {
    if (this.order !== column) [this.order, this.rising] = [column, column.rising];
    else if (this.rising === column.rising) this.rising = !this.rising;
    else this.order = undefined;
    this.refresh();
    this.head.querySelectorAll("button")[this.columns.indexOf(column)].focus();
  }

  compare = (a, b) => {
    const [x, y] = [this.order.key(a), this.order.key(b)];
    if (x === undefined || y === undefined) return (x === undefined) - (y === undefined);
    return (this.rising ? 1 : -1) * (typeof x === "string" ? inNaturalOrder(x, y) : (x > y) - (x < y));
  };

  refresh() {
    const heading = (column) => {
      const direction = column !== this.order ? "none" : this.rising ? "ascending" : "descending";
      const button = h("button", { onclick: () => this.sort(column) }, column.title);
      return h("span", { role: "columnheader", "aria-sort": direction }, button);
    };
    this.head.replaceChildren(...this.columns.map(heading));
    this.rows = this.arrange(this.words, this.order && this.compare);
    this.body.style.height = `${Math.max(this.rows.length, 1) * ROW_HEIGHT}px`;
    this.scroller.setAttribute("aria-rowcount", this.rows.length);
    this.select(this.rows.includes(this.selected) ? this.selected : undefined);
  }

  draw() {
    const first = Math.max(Math.floor(this.scroller.scrollTop / ROW_HEIGHT) - 8, 0);
    const cell = (column, row) => h("span", { role: "gridcell" }, (column.cell ?? column.key)(row));
    const line = (row, k) => {
      const onclick = () => (this.select(row), this.activate(row));
      const style = { top: `${(first + k) * ROW_HEIGHT}px` };
      const cells = this.columns.map((column) => cell(column, row));
      return h(".row", { role: "row", "aria-selected": row === this.selected, style, onclick }, cells);
    };
    const lines = this.rows.slice(first, first + Math.ceil(innerHeight / ROW_HEIGHT) + 16).map(line);
    this.body.replaceChildren(...(this.rows.length ? lines : [h(".nothing", {}, "Nothing matches.")]));
  }

  select(row) {
    this.selected = row;
    const facts = Object.entries(row ? this.describe(row) : {}).filter(([, text]) => text);
    this.facts.replaceChildren(...facts.map(([name, text]) => h("div", {}, h("dt", {}, name), h("dd", {}, text))));
    this.draw();
  }

  reveal(row) {
    const top = this.rows.indexOf(row) * ROW_HEIGHT;
    const lowest = top - (Math.floor(this.scroller.clientHeight / ROW_HEIGHT) - 4) * ROW_HEIGHT;
    this.scroller.scrollTop = Math.min(Math.max(this.scroller.scrollTop, lowest), top);
    this.select(row);
  }

  key(event) {
    if (event.target !== this.scroller || !this.rows.length) return;
    const at = this.rows.indexOf(this.selected);
    const step = { ArrowDown: 1, ArrowUp: -1, Home: -Infinity, End: Infinity }[event.key];
    const open = { ArrowRight: true, ArrowLeft: false, Enter: !this.selected?.open }[event.key];
    if (step) this.reveal(this.rows[Math.min(Math.max(at + step, 0), this.rows.length - 1)]);
    else if (open !== undefined && this.selected) this.activate(this.selected, open);
    else return;
    event.preventDefault();
  }
}

// Whether each word is somewhere in the row's strings.
function matches(row, words) {
  if (!words.length) return true;
  row.searched ??= Object.values(row).filter((value) => typeof value === "string").join(" ").toLowerCase();
  return words.every((word) => row.searched.includes(word));
}

function listTable(rows, options) {
  const arrange = (words, compare) => {
    const found = rows.filter((row) => matches(row, words));
    return compare ? found.sort(compare) : found;
  };
  return new Table({ ...options, arrange });
}
