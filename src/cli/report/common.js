"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const main = document.querySelector("main");

/** Strings among the children become text nodes. */
function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat(3).filter((child) => child !== null));
  return node;
}

function coloured(node, index) {
  node.style.setProperty("--hue", (215 + index * 67) % 360);
  return node;
}

const RIGHT_TO_LEFT = /[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]/gu;

/** The direction of most of the letters. The first alone would mislead in a sentence that opens with a name. */
function direction(text) {
  const letters = text.match(/\p{L}/gu)?.length ?? 0;
  return 2 * (text.match(RIGHT_TO_LEFT)?.length ?? 0) > letters ? "rtl" : "ltr";
}

/** The form in which a search compares texts: without case, accents, or spaces at the ends. */
const searchable = (text) => text.normalize("NFD").replace(/[\u0300-\u036f]/g, "").toLowerCase().replaceAll("’", "'").trim();

/** Keeps the values of the named `inputs` in the address, and calls `show` whenever they change. */
function keepInAddress(inputs, show) {
  const defaults = Object.fromEntries(Object.entries(inputs).map(([name, input]) => [name, input.value]));
  function read() {
    const saved = new URLSearchParams(location.hash.slice(1));
    for (const [name, input] of Object.entries(inputs)) {
      input.value = saved.get(name) ?? defaults[name];
      if (input.selectedIndex === -1) input.value = defaults[name];
    }
    show();
  }
  function write() {
    const changed = Object.entries(inputs).filter(([name, input]) => input.value !== defaults[name]);
    history.replaceState(null, "", `#${new URLSearchParams(changed.map(([name, input]) => [name, input.value]))}`);
    show();
  }
  for (const input of Object.values(inputs)) {
    // Otherwise the browser would restore its own memory of the value, and tell no one.
    input.autocomplete = "off";
    input.addEventListener("input", write);
  }
  addEventListener("hashchange", read);
  read();
  return write;
}

/** A token's spaces are shown, and its marks such as </w> keep their own direction. */
function token(text, colour = 0, extra = "") {
  const parts = text.split(/(<\/w>|<0x[0-9A-F]{2}>|^##| )/).filter(Boolean).map((part) => {
    if (part === " ") return element("span", { className: "space" }, part);
    return /^(<\/w>|<0x[0-9A-F]{2}>|##)$/.test(part) ? element("span", { dir: "ltr" }, part) : part;
  });
  return coloured(element("bdi", { className: `token ${extra}`, dir: direction(text.replace(/<\/w>|<0x[0-9A-F]{2}>/g, "")) }, parts), colour);
}

const paragraph = (...children) => element("p", {}, children);
const button = (text, onclick) => element("button", { onclick }, text);
const number = (value) => value.toLocaleString("en");
const faint = (text) => element("small", {}, text);
const section = (title, ...children) => element("section", {}, element("h2", {}, title), children);
const columns = (...children) => element("div", { className: "columns" }, children);
const controls = (...children) => element("div", { className: "controls" }, children);
const labelled = (text, control) => element("label", {}, `${text} `, control);
const options = (texts) => texts.map((text, value) => element("option", { value }, text));

function table(headings, rows, classOf = () => "") {
  const row = (cells, index) => element("tr", { className: classOf(index) }, cells.map((cell) => element("td", {}, cell)));
  return element("table", {}, element("tr", {}, headings.map((text) => element("th", { scope: "col" }, text))), rows.map(row));
}

function bar(share, label, colour = 0) {
  const node = coloured(element("span", { className: "bar" }), colour);
  node.style.width = `${Math.max(0.1, 8 * share)}rem`;
  return [node, label];
}
