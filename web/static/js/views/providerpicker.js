// Choosing providers, levels and keywords from what the program declares.

import { levels } from "../model/lines.js";
import { argumentProblem, bitsOf, formatProviders, hex } from "../model/providers.js";
import { changeDetector, fill, h } from "../ui/dom.js";
import { field, notes } from "../ui/widgets.js";

/** @typedef {import("../api/types.js").Provider} Provider */

/**
 * @param {import("../app.js").App} app
 * @param {string[]} chosen The providers, and with @ the roles, that are ticked to begin with.
 */
export function providerPicker(app, chosen) {
  /** @type {import("../api/remote.js").Remote<{providers: Provider[]}>} */
  const offer = app.remote();
  const el = h("div", { class: "providers", role: "group", "aria-label": "Providers" });
  /** @type {ReturnType<typeof providerRow>[]} */
  let rows = [];
  const [changed, restarted] = [changeDetector(), changeDetector()];
  return {
    el,
    close: () => offer.close(),
    /** Why the choice cannot be sent. With no provider, the server would choose for itself. */
    problem() {
      if (!rows.some((row) => row.choice()))
        return offer.value ? "Choose at least one provider." : "Waiting for the list of providers.";
      return rows.map((row) => row.problem()).find(Boolean) ?? "";
    },
    /** The providers parameter. */
    value: () => formatProviders(rows.flatMap((row) => row.choice() ?? [])),
    update() {
      // Another process may have other providers. Those that are the same keep what was chosen of them.
      if (restarted(app.process.restarts)) offer.expire();
      const value = offer.want({ path: "providers" }, offer.error ? 2000 : Infinity);
      if (changed(value, offer.error)) {
        rows = (value?.providers ?? []).map((p) => {
          const before = rows.find((row) => row.provider.name === p.name);
          if (before && shapeOf(before.provider) === shapeOf(p)) return before;
          const usual = [p.name, ...p.events.map((e) => `@${e.role}`)].some((name) => chosen.includes(name));
          return providerRow(p, before ? !!before.choice() : usual);
        });
        fill(
          el,
          rows.map((row) => row.el),
          offer.error && h("p", "problem", offer.error),
        );
      }
    },
  };
}

/** @param {Provider} provider Returns all that its row's controls are made from. */
function shapeOf({ events, arguments: args }) {
  return JSON.stringify([args, events.map(({ name, level, keywords }) => [name, level, keywords])]);
}

/**
 * @param {Provider} provider
 * @param {boolean} checked
 */
function providerRow(provider, checked) {
  const { name, events } = provider;
  const tick = h("input", { type: "checkbox", checked, "aria-label": name });
  const level = h(
    "select",
    { "aria-label": `Level of ${name}` },
    levels.toReversed().map((l) => h("option", null, l)),
  );
  const keywords = bitsOf(events.reduce((all, e) => all | BigInt(e.keywords), 0n)).map((bit) => {
    const mask = 1n << BigInt(bit);
    const names = events.filter((e) => BigInt(e.keywords) & mask).map((e) => e.name);
    const box = h("input", { type: "checkbox" });
    return {
      mask,
      box,
      el: h("label", "keyword", box, h("code", null, hex(mask)), h("span", "muted", names.join(", "))),
    };
  });
  const args = (provider.arguments ?? []).map((a) => ({
    name: a.name,
    el: field(a.name, { placeholder: a.default, title: a.summary }),
  }));
  const hasLevels = new Set(events.map((e) => e.level)).size > 1;
  const about = provider.summary || [...new Set(events.map((e) => e.name))].join(", ");
  const options = h(
    "div",
    "options",
    hasLevels && h("label", "field", h("span", null, "level"), level),
    args.map((a) => a.el),
    keywords.length > 0 &&
      h(
        "div",
        "keywords",
        h("span", "muted", "Keywords; with none ticked, all"),
        keywords.map((k) => k.el),
      ),
    notes(provider.notes),
  );
  const typed = () => args.map((a) => [a.name, a.el.querySelector("input")?.value.trim() ?? ""]);
  return {
    provider,
    problem() {
      const [key, value] = (tick.checked && typed().find(([, text]) => argumentProblem(text))) || [];
      return value ? `${key} of ${name}: ${argumentProblem(value)}` : "";
    },
    el: h(
      "div",
      "provider",
      h("label", "choice", tick, h("b", null, name), h("span", { class: "muted", title: about }, about)),
      options,
    ),
    /** @returns {import("../model/providers.js").Choice | null} */
    choice: () =>
      tick.checked
        ? {
            name,
            level: level.value,
            keywords: keywords.reduce((all, k) => (k.box.checked ? all | k.mask : all), 0n),
            arguments: Object.fromEntries(typed()),
          }
        : null,
  };
}
