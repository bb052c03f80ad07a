// The slowest requests of the scope. The timeline shows it in brief.

import { clock, count, duration, plural, shortFunc } from "../model/format.js";
import { parseTime } from "../model/time.js";
import { changeDetector, fill, h, icon, setText } from "../ui/dom.js";
import { VirtualTable } from "../ui/table.js";
import { badge, copyButton, dropdown, notes, placeholder, stackList } from "../ui/widgets.js";
import { routeOptions } from "./flamepanel.js";
import { lacking } from "./metrics.js";

/** @typedef {import("../api/types.js").Request} Request */

const refreshEveryMs = 2000;

/** @param {Request} request */
export function outcome({ inFlight, status, failure }) {
  if (inFlight) return badge("in flight", "accent");
  return badge(
    String(status || (failure ? "failed" : "done")),
    failure || (status ?? 0) >= 500 ? "bad" : (status ?? 0) >= 400 ? "warn" : "",
  );
}

/**
 * @param {import("../app.js").App} app
 * @param {{brief?: boolean}} [options]
 * @returns {import("../app.js").View}
 */
export function requestsPanel(app, { brief = false } = {}) {
  const { source } = app;
  /** @type {import("../api/remote.js").Remote<import("../api/types.js").RequestList>} */
  const list = app.remote();
  /** @type {VirtualTable<Request>} */
  const table = new VirtualTable({
    label: "Requests",
    kind: "requests",
    headings: ["Duration", "Request", "Status", "Started"],
    onSelect: ({ id }) => app.go({ request: String(id) }, { view: "requests", replace: !!app.params.request }),
    render: (r) => ({
      cells: [
        h(
          "span",
          { class: "amount", style: { "--share": String(r.durationNs / (list.value?.requests[0].durationNs ?? 1)) } },
          duration(r.durationNs),
        ),
        [r.name, h("span", "muted", ` #${r.id}`)],
        outcome(r),
        h("span", "muted", clock(parseTime(r.start), true)),
      ],
    }),
  });
  const call = () => ({
    path: `${source.path}/requests`,
    params: { limit: "200", route: app.params.route, ...app.scopeParams },
  });
  const route = dropdown("Route", (value) => app.go({ route: value }));
  const summary = h("span", "muted summary");
  const full = h("a", "more", "Open", icon("arrow"));
  const curl = copyButton(() => app.client.curl(call()), "Copy the curl command for this list", "terminal");
  const nothing = placeholder();
  const foot = h("div", "foot");
  const bar = h("div", "bar", h("h2", null, "Requests"), summary, h("span", "spacer"), brief ? full : [route.el, curl]);
  const footChanged = changeDetector();

  function update() {
    route.show(routeOptions(source.recording.routes), app.params.route);
    full.href = app.href({}, "requests");
    // Rows hold still under the pointer and while one is being read. A range that is long past gains none.
    const held = (list.value?.total ?? 0) > 0 && (table.el.matches(":hover, :focus") || !!app.params.request);
    const settled = !app.moving || !source.live || (app.selection && app.selection.to < app.bounds.to - 10_000);
    const staleMs = (held || settled) && !list.error ? Infinity : list.value?.total ? refreshEveryMs : 500;
    const value =
      source.path && source.state.phase !== "failed" ? list.want(call(), list.error ? 5000 : staleMs) : list.value;
    const requests = value?.requests ?? [];
    table.show(requests, (r) => String(r.id) === app.params.request);
    const some = value && value.total > requests.length;
    const total = count(value?.total ?? 0);
    const amount = some ? `the ${requests.length} slowest of ${total}` : `${total}, slowest first`;
    setText(summary, [brief && app.params.route, value?.total && amount].filter(Boolean).join(" · "));
    if (list.error) nothing.show("Cannot list the requests", list.error);
    else nothing.show(value && requests.length === 0 ? "No requests" : "", whyNoRequests(app));
    if (!brief && footChanged(JSON.stringify([value?.notes, value?.earlier])))
      fill(foot, notes(value?.notes), value?.earlier?.map(earlierHandlers));
  }

  const el = h(
    "section",
    { class: "panel", "aria-label": "Requests" },
    bar,
    h("div", "content", table.el, nothing.el),
    foot,
  );
  return { el, update, close: () => list.close() };
}

/** @param {{count: number, state: string, stack: import("../model/samples.js").Frame[]}} group */
function earlierHandlers({ count, state, stack }) {
  const text = `${plural(count, "handler")} from before the recording, still in ${shortFunc(stack[0]?.func ?? "")} (${state})`;
  return h("details", null, h("summary", null, text), stackList(stack));
}

/** @param {import("../app.js").App} app */
function whyNoRequests({ source, params }) {
  if (!source.has("go.http")) return lacking("go.http");
  if (params.range || params.route)
    return "None began in this range and route, or the server has let them go. Widen the range, or choose all routes.";
  return "None has been seen. If the program serves HTTP, wrap its handler in diag.Middleware.";
}
