// The slowest requests of the scope. The timeline shows it in brief.

import { clock, count, duration, plural, shortFunc } from "../model/format.js";
import { parseTime } from "../model/time.js";
import { foldCrowds } from "../model/work.js";
import { changeDetector, h, icon, patch, setText } from "../ui/dom.js";
import { stackList } from "../ui/stack.js";
import { VirtualTable } from "../ui/table.js";
import { badge, copyButton, dropdown, notes, placeholder } from "../ui/widgets.js";
import { lacking, whyEmpty } from "./empty.js";
import { routeOptions } from "./flamepanel.js";

/** @typedef {import("../api/types.js").Request} Request */
/** @typedef {import("../model/work.js").RequestRow} Row */

const refreshEveryMs = 2000;
/** Rows hold still for this long after the pointer has moved over them, so that a click hits what it aimed at. */
const aimingMs = 1500;

/** @param {Request} request */
export function outcome({ inFlight, status, failure, stream, inferred, longPoll }) {
  if (longPoll) return badge("long poll?");
  if (inFlight && stream) return badge("stream");
  if (inFlight) return badge(inferred ? "inferred, in flight" : "in flight", "accent");
  if (inferred) return badge("inferred");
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
  const list = app.remote({ readsRecording: true });
  let longest = 1;
  let aimedAt = -Infinity;
  /** @type {Row[]} */
  let shown = [];
  /** @type {VirtualTable<Row>} */
  const table = new VirtualTable({
    label: "Requests",
    kind: "requests",
    headings: ["Duration", "Request", "Status", "Started"],
    onSelect: (r) =>
      app.go("more" in r ? { route: r.name } : { request: String(r.id) }, {
        view: "requests",
        replace: !("more" in r) && !!app.params.request,
      }),
    render: (r) => ({
      cells:
        "more" in r
          ? ["", h("span", "fold", `${count(r.more)} more of ${r.name}`), "", ""]
          : [
              h(
                "span",
                { class: "amount", style: { "--share": String(r.stream || r.longPoll ? 0 : r.durationNs / longest) } },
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
  const [footChanged, runningChanged, listChanged] = Array.from({ length: 3 }, changeDetector);
  table.el.addEventListener("pointermove", () => {
    aimedAt = performance.now();
  });

  function fetchList() {
    // What was in flight when the session ended is no longer.
    if (runningChanged(source.running)) list.expire();
    if (!source.askable) return list.value;
    const waiting = source.running && (list.value?.requests.some((r) => r.inFlight) || list.value?.earlier?.length);
    const staleMs = waiting ? refreshEveryMs : app.staleMs(list.value?.total ? refreshEveryMs : 500);
    const aiming = list.value?.total && performance.now() - aimedAt < aimingMs && list.age < 5 * refreshEveryMs;
    return list.want(call(), aiming ? Infinity : staleMs);
  }

  function update() {
    route.show(routeOptions(source.recording.routes), app.params.route);
    full.href = app.href({}, "requests");
    const value = fetchList();
    const requests = value?.requests ?? [];
    longest = Math.max(1, ...requests.map((r) => (r.stream || r.longPoll ? 0 : r.durationNs)));
    if (listChanged(value)) shown = foldCrowds(requests);
    table.show(shown, (r) => "id" in r && String(r.id) === app.params.request);
    const total = count(value?.total ?? 0);
    const some = value && value.total > requests.length;
    const parts = [
      value?.total && (some ? `the ${requests.length} slowest of ${total}` : `${total}, slowest first`),
      value?.inFlight && `${count(value.inFlight)} in flight`,
      value?.inferred && "inferred from the execution trace",
      brief && value?.earlier?.length && "some from before the recording",
      app.ageOf(list),
    ];
    setText(summary, parts.filter(Boolean).join(" · "));
    if (list.error) nothing.show("Cannot list the requests", list.error);
    else if (!value) nothing.show(source.askable || source.growing ? "Loading…" : "The server no longer has them");
    else if (requests.length > 0) nothing.show("");
    else nothing.show(...whyNoRequests(app));
    if (!brief && footChanged(value)) patch(foot, value?.earlier?.map(earlierHandlers), notes(value?.notes));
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
  const at = stack.find((frame) => frame.user) ?? stack[0];
  const text = `${plural(count, "handler")} from before the recording, still in ${shortFunc(at?.func ?? "")} (${state})`;
  return h("details", null, h("summary", null, text), stackList(stack));
}

/** @type {(app: import("../app.js").App) => [string, string?]} */
function whyNoRequests(app) {
  const { source, params, scope } = app;
  const title = "No requests";
  if (!source.takesRole("request") && !source.takes("go.sched")) return [title, lacking(app, "@request")];
  const known = whyEmpty(app);
  if (known) return known;
  if (params.range && source.recording.requests.within(scope).length > 0 && !params.route) {
    return ["No longer kept", "The server has let go of that range. A larger retain keeps more."];
  }
  if (params.range || params.route)
    return [title, "None began in this range and route. Widen the range, or choose all routes."];
  if (source.origin) return [title, "The execution trace shows none. Take one while the program serves some."];
  return [title, "None has been seen. If the program serves HTTP, wrap its handler in diag.Middleware."];
}
