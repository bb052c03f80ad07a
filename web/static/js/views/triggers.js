// Rules that save the recent past, and what they have saved.

import { bytes, count, duration, moment } from "../model/format.js";
import { changeDetector, fill, h, setText } from "../ui/dom.js";
import { badge, button, facts, field, keyedList, notes, placeholder } from "../ui/widgets.js";
import { actionsOn, disclosure, postForm } from "./actions.js";
import { providerPicker } from "./providerpicker.js";

/** @typedef {import("../app.js").App} App */
/** @typedef {import("../api/types.js").Trigger} Trigger */
/** @typedef {import("../api/types.js").Capture} Capture */

const examples = {
  "A slow request": "go.http/Request duration > 500ms",
  "A server error": "go.http/Request status >= 500",
  "A logged error": "go.log/Log level = ERROR",
  "A large heap": "go.runtime/Counters heapBytes > 1GiB",
};

/**
 * @param {App} app
 * @returns {import("../app.js").View}
 */
export function triggersView(app) {
  /** @type {import("../api/remote.js").Remote<{triggers: Trigger[]}>} */
  const triggers = app.remote();
  /** @type {import("../api/remote.js").Remote<import("../api/types.js").CaptureList>} */
  const captures = app.remote();
  const reload = () => {
    triggers.expire();
    captures.expire();
    app.refresh();
  };
  const picker = providerPicker(app, ["go.runtime", "go.cpu", "go.http", "go.sched"]);
  const when = field("When", { name: "when", required: true, placeholder: "Provider/Event field > value" });
  /** @param {string} value */
  const suggest = (value) => {
    Object.assign(when.lastChild ?? {}, { value });
    form.update();
  };
  const form = postForm(
    app,
    {
      title: "New trigger",
      submit: "Arm trigger",
      path: "triggers",
      extra: () => ({ providers: picker.value() }),
      onDone: reload,
    },
    when,
    h(
      "div",
      "examples",
      Object.entries(examples).map(([label, condition]) =>
        button(label, () => suggest(condition), { title: condition }),
      ),
    ),
    h(
      "div",
      "fields thirds",
      field("Name", { name: "name" }),
      field("Holds for", { name: "for", placeholder: "0s", title: "Every such event must match for this long" }),
      field("Most captures", { name: "limit", placeholder: "10", title: "0 for no limit" }),
      field("Keep before", { name: "before", placeholder: "30s" }),
      field("Keep after", { name: "after", placeholder: "5s" }),
      field("Cool down", { name: "cooldown", placeholder: "1m" }),
    ),
    picker.el,
  );
  const triggerList = keyedList((/** @type {Trigger} */ t) => triggerItem(app, t, reload));
  const captureList = keyedList((/** @type {Capture} */ c) => captureItem(app, c, reload));
  const [noTriggers, noCaptures] = [placeholder(), placeholder()];
  const storage = h("span", "muted");
  const changed = changeDetector();

  function update() {
    picker.update();
    form.update();
    const rules = triggers.want({ path: "triggers" }, 1000);
    const saved = captures.want({ path: "captures" }, 1000);
    if (triggers.error) noTriggers.show("Cannot list the triggers", triggers.error);
    else
      noTriggers.show(
        rules?.triggers.length === 0 ? "No triggers" : "",
        "A trigger keeps recording, and saves the moments round an event that you are not there to see. Arm one with the form.",
      );
    if (captures.error || saved?.error) noCaptures.show("Cannot list the captures", captures.error || saved?.error);
    else
      noCaptures.show(
        saved?.captures.length === 0 ? "No captures" : "",
        "One appears here each time a trigger fires, and opens in the same views as the live process.",
      );
    if (!changed(rules, saved)) return;
    triggerList.show(rules?.triggers.toReversed() ?? []);
    captureList.show(saved?.captures ?? []);
    if (saved)
      setText(
        storage,
        `${bytes(saved.usedBytes)} ${saved.storage === "disk" ? "on disk" : "in memory; set DIAG_CAPTURE_DIR to keep them"}`,
      );
  }

  /** @type {(title: string, aside: HTMLElement | null, ...content: HTMLElement[]) => HTMLElement} */
  const panel = (title, aside, ...content) =>
    h(
      "section",
      { class: "panel", "aria-label": title },
      h("div", "bar", h("h2", null, title), h("span", "spacer"), aside),
      content,
    );
  return {
    el: h(
      "div",
      "view manage",
      form.el,
      h(
        "div",
        "column",
        panel("Triggers", null, triggerList.el, noTriggers.el),
        panel("Captures", storage, captureList.el, noCaptures.el),
      ),
    ),
    update,
    close() {
      for (const part of [triggers, captures, picker]) part.close();
    },
  };
}

/** @type {Record<string, Parameters<typeof badge>[1]>} */
const tones = { armed: "good", capturing: "accent", cooldown: "warn", stopped: "bad" };

/** @type {(app: App, trigger: Trigger, reload: () => void) => {el: HTMLElement, show: (t: Trigger) => void}} */
function triggerItem(app, { id }, reload) {
  const actions = actionsOn(app, `triggers/${id}`, reload);
  const about = h("div");
  const { el, head } = disclosure(false, about, actions.remove(), actions.problem);
  /** @param {Trigger} t */
  const show = (t) => {
    fill(
      head,
      badge(t.state, tones[t.state]),
      h("b", null, t.name || t.id),
      h("code", "muted grows", t.when),
      t.error && badge("error", "bad"),
      h("span", "figure", `${count(t.saved)}${t.limit ? ` of ${t.limit}` : ""} saved`),
    );
    fill(
      about,
      facts([
        ["Providers", h("code", null, t.providers)],
        ["Holds for", t.forNs > 0 && duration(t.forNs)],
        ["Keeps", `${duration(t.beforeNs)} before, ${duration(t.afterNs)} after`],
        ["Cools down", `${duration(t.cooldownNs)}; matches passed over: ${count(t.suppressed)}`],
        ["Failed", t.failed > 0 && count(t.failed)],
      ]),
      t.error && h("p", "problem", t.error),
    );
  };
  return { el, show };
}

/** @type {(app: App, capture: Capture, reload: () => void) => {el: HTMLElement, show: () => void}} */
function captureItem(app, c, reload) {
  const actions = actionsOn(app, `captures/${c.id}`, reload);
  const about = facts([
    ["Id", c.id],
    ["Providers", h("code", null, c.providers)],
    ["Covers", `${moment(c.from)} to ${moment(c.to)}`],
  ]);
  const { el, head } = disclosure(
    false,
    about,
    notes(c.notes),
    c.error && h("p", "problem", c.error),
    actions.open("timeline"),
    actions.download(),
    actions.remove(),
    actions.problem,
  );
  fill(
    head,
    h("b", null, moment(c.time)),
    c.name,
    h("code", "muted grows", c.when),
    h("span", "figure", bytes(c.bytes)),
  );
  return { el, show() {} }; // A capture never changes.
}
