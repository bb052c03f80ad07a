// Small parts that the views share.

import { messageOf } from "../api/client.js";
import { percent } from "../model/format.js";
import { changeDetector, fill, h, icon, setText } from "./dom.js";

/** @typedef {import("./dom.js").Child} Child */

/**
 * @param {Child} label
 * @param {(e: MouseEvent) => unknown} onclick
 * @param {Record<string, any>} [attributes]
 */
export function button(label, onclick, attributes) {
  return h("button", { type: "button", onclick, ...attributes }, label);
}

/** @param {MouseEvent} e Whether it is the second of a double click, which is one decision and not two. */
export function isRepeat(e) {
  return e.detail > 1;
}

/**
 * @param {import("./dom.js").IconName} name
 * @param {string} label
 * @param {() => unknown} onclick
 */
export function iconButton(name, label, onclick) {
  return button(icon(name), onclick, { class: "quiet square", "aria-label": label, title: label });
}

/**
 * @param {string} label
 * @param {(pressed: boolean) => void} onChange
 * @param {string} [title]
 */
export function toggle(label, onChange, title) {
  const el = button(label, () => onChange(el.ariaPressed !== "true"), { "aria-pressed": "false", title });
  return { el, show: (/** @type {boolean} */ pressed) => el.setAttribute("aria-pressed", String(pressed)) };
}

/**
 * @param {string} label
 * @param {(value: string) => void} onChange
 */
export function dropdown(label, onChange) {
  const el = h("select", { "aria-label": label, onchange: () => onChange(el.value) });
  const changed = changeDetector();
  /**
   * @param {string[][]} options Each a value and its text.
   * @param {string} [value] It is added if it is not among them.
   */
  const show = (options, value = "") => {
    const all = options.some(([v]) => v === value) ? options : [...options, [value, value]];
    if (changed(...all.flat()))
      fill(
        el,
        all.map(([v, text]) => h("option", { value: v }, text)),
      );
    if (el.value !== value) el.value = value;
  };
  return { el, show };
}

/**
 * A text box for a parameter of the URL.
 * @param {Record<string, any>} attributes
 * @param {"input" | "change"} event When to report.
 * @param {(value: string) => void} onChange
 */
export function textBox(attributes, event, onChange) {
  const el = h("input", { type: "search", spellcheck: "false", autocomplete: "off", ...attributes });
  el.addEventListener(event, () => onChange(el.value));
  // Browsers differ in whether Escape empties the box, and in whether they then say so.
  el.addEventListener("keydown", (e) => {
    if (e.key !== "Escape") return;
    e.preventDefault();
    if (el.value) onChange((el.value = ""));
    el.blur();
  });
  const changed = changeDetector();
  const show = (value = "") => {
    if (changed(value) && el.value !== value) el.value = value;
  };
  return { el, show };
}

/**
 * A labelled input of a form.
 * @param {string} label
 * @param {Record<string, any>} attributes
 */
export function field(label, attributes) {
  return h(
    "label",
    "field",
    h("span", null, label),
    h("input", { spellcheck: "false", autocomplete: "off", ...attributes }),
  );
}

/**
 * @param {string} title
 * @param {Child} advice What to do next.
 * @param {Child} [action]
 */
export function emptyState(title, advice, action) {
  return h("div", "empty", h("h3", null, title), h("p", null, advice), action);
}

/** Stands in for a panel's content when there is none. */
export function placeholder() {
  const el = h("div", { class: "placeholder", hidden: true });
  const changed = changeDetector();
  /**
   * @param {string} title Empty hides it.
   * @param {string} [advice]
   * @param {() => Child} [action]
   */
  const show = (title, advice = "", action) => {
    el.hidden = !title;
    if (changed(title, advice)) fill(el, title && emptyState(title, advice, action?.()));
  };
  return { el, show };
}

/**
 * @param {string} text
 * @param {"" | "good" | "warn" | "bad" | "accent"} [tone]
 */
export function badge(text, tone = "") {
  return h("span", `badge ${tone}`, text);
}

/**
 * A choice that is in force, with the button that undoes it.
 * @param {string} clearLabel
 * @param {() => void} onClear
 */
export function chip(clearLabel, onClear) {
  const label = h("span");
  const el = h("span", { class: "chip", hidden: true }, label, iconButton("close", clearLabel, onClear));
  /** @param {string} text Empty hides it. */
  const show = (text) => {
    el.hidden = !text;
    setText(label, text);
  };
  return { el, show };
}

/** @param {[string, Child][]} pairs Those with no value are left out. */
export function facts(pairs) {
  return h(
    "dl",
    "facts",
    pairs.map(([name, value]) => (value ? [h("dt", null, name), h("dd", null, value)] : null)),
  );
}

/** @param {(string | undefined | false)[] | undefined} sentences What a reader should know to trust the data. */
export function notes(sentences) {
  const items = (sentences ?? []).flatMap((text) => (text ? [h("li", null, text)] : []));
  return items.length > 0 && h("ul", "notes", items);
}

/** @param {string} color A custom property of the style sheet, without its dashes. */
export function swatch(color) {
  return h("i", { class: "swatch", style: { background: `var(--${color}, var(--muted))` } });
}

/**
 * A whole, divided into its parts, with their legend.
 * @param {{size: number, label: string, color: string}[]} all
 * @param {(size: number) => string} format
 */
export function shareBar(all, format) {
  const parts = all.filter(({ size }) => size > 0).sort((a, b) => b.size - a.size);
  const total = parts.reduce((sum, { size }) => sum + size, 0);
  const words = parts.map(({ size, label }) => `${label} ${format(size)}`);
  const pieces = parts.map(({ size, color }, i) =>
    h("i", {
      title: words[i],
      style: { "flex-grow": String((1000 * size) / total), background: `var(--${color}, var(--muted))` },
    }),
  );
  const legend = parts.map(({ size, label, color }) =>
    h(
      "span",
      { class: "measure", title: percent(size / total) },
      swatch(color),
      h("b", null, format(size)),
      h("span", null, label),
    ),
  );
  return h(
    "div",
    null,
    h("div", { class: "sharebar", role: "img", "aria-label": words.join(", ") }, pieces),
    h("div", "legend", legend),
  );
}

/** @param {string} text */
async function copy(text) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    // The clipboard API needs HTTPS or localhost, and a diagnostics port is often neither.
    const [focused, area] = [document.activeElement, h("textarea", "visually-hidden", text)];
    document.body.appendChild(area).select();
    const copied = document.execCommand("copy");
    area.remove();
    if (focused instanceof HTMLElement) focused.focus();
    return copied;
  }
}

/**
 * A button that copies.
 * @param {() => string} text
 * @param {string} label
 * @param {import("./dom.js").IconName} [name]
 */
export function copyButton(text, label, name = "copy") {
  const el = iconButton(name, label, async () => {
    fill(el, icon((await copy(text())) ? "check" : "close"));
    setTimeout(() => fill(el, icon(name)), 1200);
  });
  return el;
}

/** A shell command, ready to copy. */
export function commandLine(initial = "") {
  const code = h("code", null, initial);
  const el = h(
    "div",
    "command",
    code,
    copyButton(() => code.textContent ?? "", "Copy the command"),
  );
  return { el, show: (/** @type {string} */ text) => setText(code, text) };
}

/** Runs what buttons do, and shows why if that fails. A button is busy meanwhile, and the others are not. */
export function attempts() {
  const el = h("p", { class: "problem", role: "alert", hidden: true });
  /**
   * @param {HTMLElement} control
   * @param {() => Promise<unknown>} action
   */
  const run = async (control, action) => {
    if (control.ariaBusy === "true") return;
    control.ariaBusy = "true";
    el.hidden = true;
    try {
      await action();
    } catch (error) {
      el.hidden = false;
      el.textContent = messageOf(error);
    }
    control.ariaBusy = null;
  };
  return { el, run };
}

/**
 * Shows a list whose items keep their elements, and so their focus, from one update to the next.
 * @template {{id: string}} Item
 * @param {(item: Item) => {el: HTMLElement, show: (item: Item) => void}} make
 */
export function keyedList(make) {
  const el = h("div", "list");
  /** @type {Map<string, ReturnType<typeof make>>} */
  let made = new Map();
  /** @param {Item[]} items */
  const show = (items) => {
    const before = made;
    made = new Map(items.map((item) => [item.id, before.get(item.id) ?? make(item)]));
    for (const [id, part] of before) if (!made.has(id)) part.el.remove();
    items.forEach((item, i) => {
      const part = /** @type {ReturnType<typeof make>} */ (made.get(item.id));
      if (el.children[i] !== part.el) el.insertBefore(part.el, el.children[i] ?? null);
      part.show(item);
    });
  };
  return { el, show };
}
