// Why one request was slow: the cause first, then the evidence.

import { clock, duration } from "../model/format.js";
import { encodeRange, parseTime } from "../model/time.js";
import { h, icon } from "../ui/dom.js";
import { frameText, stackList } from "../ui/stack.js";
import { badge, commandLine, facts, notes, shareBar, swatch } from "../ui/widgets.js";
import { cancellationFacts, holderList, requestLink } from "./culprits.js";
import { activityHref } from "./eventspanel.js";
import { goroutineLanes, kindNames } from "./lanes.js";
import { outcome } from "./requestspanel.js";
import { waterfall } from "./waterfall.js";

/** @typedef {import("../app.js").App} App */
/** @typedef {import("../api/types.js").Explanation} Explanation */

/**
 * @param {App} app
 * @param {Explanation} answer
 * @param {string} path Its place in the API.
 */
export function explanation(app, answer, path) {
  const { request, cause, time, waits, calls, callsOmitted = 0, lanes, lanesOmitted = 0, canceled } = answer;
  // Calls are in the waterfall, where repeats are folded.
  const timeline = answer.timeline?.filter((step) => step.type !== "call" || !calls?.length);
  const start = parseTime(request.start);
  const length = request.durationNs / 1e6;
  const around = {
    range: encodeRange({ from: start, to: start + length }),
    window: encodeRange({ from: start - 2 * length - 50, to: start + 3 * length + 50 }),
  };
  const holder = cause.culprit?.request ?? cause.holders?.[0].request;
  const sampled =
    cause.kind === "running" &&
    cause.at &&
    app.source.takesMeasure("cpu") &&
    app.href({ mode: "cpu", func: cause.at.func }, "flame");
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
          ["Because of", cause.culprit && frameText(cause.culprit)],
          ["In request", holder && requestLink(app, holder)],
          ["Spent in", cause.at && (sampled ? h("a", { href: sampled }, frameText(cause.at)) : frameText(cause.at))],
          ["Failed with", request.failure],
          ["Trace", request.traceId && h("code", null, request.traceId)],
        ]),
      ),
      cause.holders && part("Who held what it waited for", holderList(app, cause.holders)),
      canceled &&
        part(
          "Why a context ended",
          canceled.map((c) => [
            h("p", null, c.guess && [badge("a guess", "warn"), " "], c.summary),
            facts(cancellationFacts(c)),
          ]),
        ),
      !!time?.length && part(`Where ${duration(request.durationNs)} went`, timeBar(time)),
      lanes && part("Goroutines", goroutineLanes(app, lanes, request.durationNs, lanesOmitted)),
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
