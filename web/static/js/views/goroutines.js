// Goroutines in groups, those that grow or are stuck first.

import { count, duration, plural } from "../model/format.js";
import { h, patch, setText } from "../ui/dom.js";
import { frameText, stackList } from "../ui/stack.js";
import { badge, copyButton, facts, keyedList, notes, placeholder } from "../ui/widgets.js";
import { disclosure } from "./actions.js";
import { metricCards } from "./cards.js";
import { whyUnanswered } from "./empty.js";
import { verdict } from "./finding.js";
import { metrics } from "./metrics.js";

/** @typedef {import("../app.js").App} App */
/** @typedef {import("../api/types.js").GoroutineGroup} Group */

const mostGroups = 200;

/**
 * @param {App} app
 * @returns {import("../app.js").View}
 */
export function goroutinesView(app) {
  const { source } = app;
  /** @type {import("../api/remote.js").Remote<import("../api/types.js").Goroutines>} */
  const answer = app.remote({ readsRecording: true });
  const cards = metricCards(app, [metrics.goroutines, metrics.scheduler, metrics.locks]);
  const call = () => ({ path: `${source.path}/goroutines`, params: app.recentParams });
  const list = keyedList((/** @type {Group & {id: string}} */ group) => groupItem(app, group));
  const [total, lead, foot, nothing] = [h("span", "muted summary"), h("div"), h("div", "foot"), placeholder()];
  const when = h("span", "muted");
  const curl = copyButton(() => app.client.curl(call()), "Copy the curl command for these goroutines", "terminal");
  /** @type {unknown} */
  let shown = null;

  function update() {
    cards.update();
    const { path, params } = call();
    const staleMs = app.staleMs(3000);
    const unanswered = whyUnanswered(app);
    if (source.askable && !unanswered) answer.want({ path, params: { ...params, format: "json" } }, staleMs);
    const value = unanswered ? null : answer.value;
    setText(when, [app.recentText, value && app.ageOf(answer)].filter(Boolean).join(" · "));
    if (unanswered) nothing.show(...unanswered);
    else if (answer.error) nothing.show("No goroutines to show", answer.error);
    else nothing.show(value ? "" : "Loading…");
    if (value === shown) return;
    shown = value;
    const groups = value?.groups ?? [];
    const some = groups.length > mostGroups ? `, of which the first ${mostGroups} are here` : "";
    setText(total, groups.length ? `${count(value?.total ?? 0)} in ${plural(groups.length, "group")}${some}` : "");
    patch(lead, value && verdict(app, value));
    patch(foot, notes(value?.notes));
    list.show(
      groups.slice(0, mostGroups).map((g) => ({ ...g, id: JSON.stringify([g.state, g.at, g.startedBy, g.stack]) })),
    );
  }

  const bar = h("div", "bar", h("h2", null, "Groups"), total, when, h("span", "spacer"), curl);
  const groups = h("section", { class: "panel", "aria-label": "Groups" }, bar, lead, list.el, nothing.el, foot);
  return { el: h("div", "view column", cards.el, groups), update, close: () => answer.close() };
}

/** @type {(app: App, first: Group) => {el: HTMLElement, show: (group: Group) => void}} */
function groupItem(app, first) {
  const body = h("div", "column");
  const { el, head } = disclosure(
    app.params.func
      ? [first.at, first.startedBy, ...(first.stack ?? [])].some((f) => f?.func === app.params.func)
      : !!first.growing,
    body,
  );
  /** @param {{route: string, count: number}} behind */
  const routeLink = ({ route, count: n }) =>
    h(
      "div",
      null,
      app.source.origin === "dump" ? route : h("a", { href: app.href({ route }, "requests") }, route),
      ` ×${count(n)}`,
    );
  /** @param {Group} g */
  const show = (g) => {
    el.classList.toggle("idle", !!g.idle);
    patch(
      head,
      h("b", "figure", count(g.count)),
      h("span", "grows", g.at?.func ? frameText(g.at) : "unknown"),
      g.growing && badge(`growing by ${Number(g.perSecond?.toPrecision(2))}/s`, "warn"),
      g.stuck && badge("stuck", "bad"),
      h("span", "muted", [g.state, g.atLeastNs && `≥ ${duration(g.atLeastNs)}`].filter(Boolean).join(" ")),
    );
    patch(
      body,
      facts([
        ["Waits for", g.waitsFor],
        ["Waits in", g.library],
        ["Started by", g.startedBy?.func && frameText(g.startedBy)],
        ["Change", !!g.growth && `${g.growth > 0 ? "+" : ""}${count(g.growth)}`],
        ["Requests", !!g.routes?.length && g.routes.map(routeLink)],
      ]),
      stackList(g.stack ?? []),
    );
  };
  return { el, show };
}
