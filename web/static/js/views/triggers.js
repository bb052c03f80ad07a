// Rules that save the recent past, and what they have saved.

import { count, duration } from "../model/format.js";
import { changeDetector, fill, h } from "../ui/dom.js";
import { badge, button, facts, field, keyedList, placeholder } from "../ui/widgets.js";
import { actionsOn, disclosure, postForm } from "./actions.js";
import { capturesPanel } from "./captures.js";
import { providerPicker } from "./providerpicker.js";

/** @typedef {import("../app.js").App} App */
/** @typedef {import("../api/types.js").Trigger} Trigger */

const examples = {
  "A slow request": "@request duration > 100ms",
  "A server error": "@request status >= 500",
  "A logged error": "@log level = ERROR",
  "A large heap": "go.runtime/Counters heapBytes > 1GiB",
};

/**
 * @param {App} app
 * @returns {import("../app.js").View}
 */
export function triggersView(app) {
  /** @type {import("../api/remote.js").Remote<{triggers: Trigger[]}>} */
  const triggers = app.remote();
  const captures = capturesPanel(app);
  const reload = () => {
    triggers.expire();
    app.refresh();
  };
  const picker = providerPicker(app, ["go.runtime", "go.cpu", "go.sched", "@request", "@call", "@log"]);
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
      problem: picker.problem,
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
  const nothing = placeholder();
  const changed = changeDetector();

  function update() {
    picker.update();
    form.update();
    captures.update();
    const rules = triggers.want({ path: "triggers" }, 1000);
    const advice =
      "A trigger keeps recording, and saves the moments round an event that you are not there to see. Arm one with the form.";
    if (triggers.error) nothing.show("Cannot list the triggers", triggers.error);
    else nothing.show(rules?.triggers.length === 0 ? "No triggers" : "", advice);
    if (changed(rules)) triggerList.show(rules?.triggers.toReversed() ?? []);
  }

  const bar = h("div", "bar", h("h2", null, "Triggers"));
  const armed = h("section", { class: "panel", "aria-label": "Triggers" }, bar, triggerList.el, nothing.el);
  return {
    el: h("div", "view manage", form.el, h("div", "column", armed, captures.el)),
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
