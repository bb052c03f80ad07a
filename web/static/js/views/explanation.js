// Why one request was slow: the cause first, then the evidence.

import { clock, duration } from "../model/format.js";
import { encodeRange, parseTime } from "../model/time.js";
import { h, icon } from "../ui/dom.js";
import { frameText, stackList } from "../ui/stack.js";
import { badge, commandLine, facts, notes, shareBar, swatch } from "../ui/widgets.js";
import { activityHref } from "./eventspanel.js";
import { outcome } from "./requestspanel.js";
import { waterfall } from "./waterfall.js";

/** @typedef {import("../app.js").App} App */
/** @typedef {import("../api/types.js").Explanation} Explanation */

/** @type {Record<string, string>} */
const kindNames = {
  running: "Running",
  runnable: "Waiting for a CPU",
  lock: "Locks",
  channel: "Channels",
  network: "Network",
  sleep: "Sleep",
  syscall: "System calls",
  gc: "Garbage collection",
  call: "Calls",
  pool: "A pool",
  timeout: "A timeout",
  child: "Its goroutines",
  unknown: "Not traced",
};

/**
 * @param {App} app
 * @param {Explanation} answer
 * @param {string} path Its place in the API.
 */
export function explanation(app, answer, path) {
  const { request, cause, time, waits, calls, callsOmitted = 0 } = answer;
  // Calls are in the waterfall, where repeats are folded.
  const timeline = answer.timeline?.filter((step) => step.type !== "call" || !calls?.length);
  const start = parseTime(request.start);
  const length = request.durationNs / 1e6;
  const around = {
    range: encodeRange({ from: start, to: start + length }),
    window: encodeRange({ from: start - 2 * length - 50, to: start + 3 * length + 50 }),
  };
  /** @type {(title: string, content: import("../ui/dom.js").Child) => HTMLElement} */
  const part = (title, content) => h("div", null, h("h3", null, title), content);
  return [
    h(
      "div",
      "bar",
      h("h2", { title: request.path }, request.name),
      h("span", "muted", `#${request.id} · ${clock(start, true)}`),
      outcome(request),
      h("span", "spacer"),
      h(
        "a",
        {
          class: "more",
          href: activityHref(app, request.id, start, request.inFlight ? undefined : request.durationNs),
        },
        "Its events",
        icon("arrow"),
      ),
      h("a", { class: "more", href: app.href(around, "timeline") }, "Timeline", icon("arrow")),
    ),
    h(
      "div",
      "padded explanation",
      h(
        "div",
        "cause",
        h("p", null, cause.guess && badge("a guess", "warn"), cause.summary),
        facts([
          ["Spent in", cause.at && frameText(cause.at)],
          ["Because of", cause.culprit && frameText(cause.culprit)],
          ["In request", cause.culprit?.request && requestLink(app, cause.culprit.request)],
          ["Failed with", request.failure],
          ["Trace", request.traceId && h("code", null, request.traceId)],
        ]),
      ),
      !!time?.length && part(`Where ${duration(request.durationNs)} went`, timeBar(time)),
      !!calls?.length && part("Calls", waterfall(calls, request.durationNs, callsOmitted)),
      request.stack && part("Where it is now", stackList(request.stack)),
      !!waits?.length &&
        part(
          "Waits",
          waits.map((wait, i) => waitDetails(app, wait, i === 0, cause.summary)),
        ),
      !!timeline?.length &&
        part(
          "What it did",
          h(
            "ol",
            "steps",
            timeline.map((step) =>
              h(
                "li",
                null,
                h("span", "muted", `+${duration(step.offsetNs)}`),
                h("span", "muted", step.name),
                h("span", null, step.summary !== step.name && step.summary),
              ),
            ),
          ),
        ),
      notes(answer.notes),
      commandLine(app.client.curl({ path, params: { format: "text" } })).el,
    ),
  ];
}

/**
 * @param {App} app
 * @param {import("../api/types.js").Request} request
 */
function requestLink(app, { id, name }) {
  return h("a", { href: app.href({ request: String(id) }) }, `${name} #${id}`);
}

/** @param {NonNullable<Explanation["time"]>} parts */
function timeBar(parts) {
  const shares = parts.map(({ kind, durationNs }) => ({
    size: durationNs,
    label: kindNames[kind] ?? kind,
    color: `kind-${kind}`,
  }));
  return shareBar(shares, duration);
}

/**
 * @param {App} app
 * @param {NonNullable<Explanation["waits"]>[0]} wait
 * @param {boolean} open
 * @param {string} said A sentence that is on show already.
 */
function waitDetails(app, { kind, durationNs, count, summary, guess, stack, chain }, open, said) {
  return h(
    "details",
    { class: "wait", open },
    h(
      "summary",
      null,
      swatch(`kind-${kind}`),
      h("b", null, duration(durationNs)),
      count > 1 && badge(`${count} times`),
      guess && badge("a guess", "warn"),
      h("span", null, summary === said ? (kindNames[kind] ?? "The cause above") : summary),
    ),
    stack && stackList(stack),
    chain?.map((link) =>
      h(
        "details",
        "link-step",
        h(
          "summary",
          null,
          h("span", "muted", link.relation),
          link.at && frameText(link.at),
          h("span", "muted", `${duration(link.durationNs)}, ${(kindNames[link.kind] ?? link.kind).toLowerCase()}`),
          link.request && requestLink(app, link.request),
        ),
        link.stack && stackList(link.stack),
      ),
    ),
  );
}
