// Open descriptors in groups, each over time, those that grow first.

import { clock, count, plural } from "../model/format.js";
import { parseTime } from "../model/time.js";
import { changeDetector, h, patch, setText } from "../ui/dom.js";
import { frameText } from "../ui/stack.js";
import { badge, copyButton, notes, placeholder } from "../ui/widgets.js";
import { lacking, whyUnanswered } from "./empty.js";
import { verdict } from "./finding.js";

/** @typedef {import("../api/types.js").Descriptors} Descriptors */

const mostGroups = 200;

/**
 * @param {import("../app.js").App} app
 * @returns {import("../app.js").View}
 */
export function descriptorsView(app) {
  const { source } = app;
  /** @type {import("../api/remote.js").Remote<Descriptors>} */
  const answer = app.remote({ readsRecording: true });
  const call = () => ({ path: `${source.path}/descriptors`, params: app.scopeParams });
  const [total, body, foot, nothing] = [h("span", "muted summary"), h("div"), h("div", "foot"), placeholder()];
  const curl = copyButton(() => app.client.curl(call()), "Copy the curl command for these descriptors", "terminal");
  const age = h("span", "muted");
  const changed = changeDetector();

  function update() {
    if (!source.takes("go.descriptors")) return nothing.show("No descriptors", lacking(app, "go.descriptors"));
    const { path, params } = call();
    const staleMs = app.staleMs(3000);
    const unanswered = whyUnanswered(app);
    if (source.askable && !unanswered) answer.want({ path, params: { ...params, format: "json" } }, staleMs);
    const value = unanswered ? null : answer.value;
    setText(age, value ? app.ageOf(answer) : "");
    if (unanswered) nothing.show(...unanswered);
    else if (answer.error) nothing.show("No descriptors to show", answer.error);
    else nothing.show(value ? "" : "Loading…");
    if (!changed(value)) return;
    const groups = value?.groups ?? [];
    const some = groups.length > mostGroups ? `, of which the first ${mostGroups} are here` : "";
    setText(total, value?.total ? `${count(value.total)} open, in ${plural(groups.length, "group")}${some}` : "");
    patch(body, value && [verdict(app, value), groups.length > 0 && groupTable(value)]);
    patch(foot, notes(value?.notes));
  }

  const bar = h("div", "bar", h("h2", null, "Descriptors"), total, age, h("span", "spacer"), curl);
  const panel = h("section", { class: "panel", "aria-label": "Descriptors" }, bar, body, nothing.el, foot);
  return { el: h("div", "view column", panel), update, close: () => answer.close() };
}

/** @param {Descriptors} answer */
function groupTable({ groups, times = [] }) {
  const at = times.map(parseTime);
  const top = Math.max(1, ...groups.flatMap((g) => g.counts ?? []));
  const span = at.length > 1 ? [clock(at[0]), clock(at[at.length - 1])] : [];
  /** @type {(n: number | undefined, what: string) => HTMLElement | false} */
  const some = (n, what) => !!n && badge(`${count(n)} ${what}`);
  return h(
    "div",
    "descriptors",
    h(
      "div",
      "head muted",
      h("span", "figure", "Open"),
      h("span", null, "Group"),
      h(
        "span",
        "span",
        span.map((t) => h("span", null, t)),
      ),
    ),
    groups
      .slice(0, mostGroups)
      .map((g) =>
        h(
          "div",
          "group",
          h("b", "figure", count(g.count)),
          h(
            "span",
            "about",
            h("span", "code", g.name || g.kind),
            h("span", "muted", [g.inbound && "inbound", g.name && g.kind, g.state].filter(Boolean).join(" · ")),
            g.growing && badge(`growing by ${Number(g.perSecond.toPrecision(2))}/s`, "warn"),
            some(g.unread, "with unread data"),
            some(g.quiet, "quiet"),
            g.openedBy && h("span", "muted", "opened in ", frameText(g.openedBy)),
          ),
          g.counts && at.length > 1 && sparkline(at, g.counts, top, !!g.growing),
        ),
      ),
  );
}

/** @type {(times: number[], counts: number[], top: number, growing: boolean) => HTMLElement} All are to one scale. */
function sparkline(times, counts, top, growing) {
  const length = times[times.length - 1] - times[0];
  const points = counts.map((n, i) => `${(100 * (times[i] - times[0])) / length}% calc((100% - 1px) * ${1 - n / top})`);
  const label = `From ${count(counts[0])} to ${count(counts[counts.length - 1])}`;
  return h("i", {
    class: growing ? "sparkline growing" : "sparkline",
    role: "img",
    "aria-label": label,
    title: label,
    style: { "clip-path": `polygon(0 100%, ${points.join(", ")}, 100% 100%)` },
  });
}
