// The shapes of the API's answers, as far as the page reads them. /openapi.json has them in full.

/** @typedef {import("../model/samples.js").Frame} Frame */

/**
 * @typedef {object} Info
 * @property {{pid: number, name: string, host: string, goVersion: string, os: string, arch: string, cpus: number}} process
 * @property {string} access
 * @property {{used: number, limit: number}} memory
 * @property {{providers: number}} limits
 * @property {string[]} formats
 */

/**
 * @typedef {object} Provider
 * @property {string} name
 * @property {boolean} builtin
 * @property {string} [summary]
 * @property {{name: string, default?: string, summary: string}[]} [arguments]
 * @property {string[]} [notes]
 * @property {{name: string, level: string, keywords: string, activity?: boolean, fields: {name: string}[]}[]} events
 */

/**
 * @typedef {object} Session
 * @property {string} id
 * @property {string} [name]
 * @property {string} kind
 * @property {"running" | "stopped"} state
 * @property {import("../model/providers.js").Choice[]} providers
 * @property {number} [slot]
 * @property {string} started
 * @property {string} [reason]
 * @property {number} offered
 * @property {number} dropped
 * @property {number} evicted
 * @property {number} memoryBytes
 * @property {string[]} [notes]
 */

/**
 * @typedef {object} SamplerStatus
 * @property {string} policy
 * @property {string} [policyReason]
 * @property {{name: string, hz: number, achievedHz: number, caveat?: string}[] | null} engines
 * @property {{engine: string, reason: string}[] | null} fallbacks
 */

/**
 * @typedef {object} Request
 * @property {number | bigint} id
 * @property {string} name
 * @property {string} [path]
 * @property {number} [status]
 * @property {string} start
 * @property {number} durationNs
 * @property {string} [failure]
 * @property {boolean} [inFlight]
 * @property {Frame[]} [stack]
 */

/**
 * @typedef {object} RequestList
 * @property {Request[]} requests
 * @property {number} total
 * @property {{count: number, state: string, stack: Frame[]}[]} [earlier]
 * @property {string[]} [notes]
 */

/**
 * @typedef {object} Link One step from a wait towards its cause.
 * @property {string} relation
 * @property {string} kind
 * @property {number} durationNs
 * @property {Frame} [at]
 * @property {Frame[]} [stack]
 * @property {Request} [request]
 */

/**
 * @typedef {object} Explanation
 * @property {Request} request
 * @property {{kind: string, summary: string, guess?: boolean, at?: Frame, culprit?: Frame & {request?: Request}}} cause
 * @property {{kind: string, durationNs: number}[]} [time]
 * @property {{kind: string, durationNs: number, count: number, summary: string, guess?: boolean, stack?: Frame[], chain?: Link[]}[]} [waits]
 * @property {{offsetNs: number, name: string, summary: string, durationNs?: number}[]} [timeline]
 * @property {string[]} [notes]
 */

/**
 * @typedef {object} Trigger
 * @property {string} id
 * @property {string} [name]
 * @property {string} when
 * @property {string} providers
 * @property {string} state
 * @property {number} forNs
 * @property {number} beforeNs
 * @property {number} afterNs
 * @property {number} cooldownNs
 * @property {number} limit
 * @property {number} saved
 * @property {number} failed
 * @property {number} suppressed
 * @property {string} [error]
 */

/**
 * @typedef {object} Capture
 * @property {string} id
 * @property {string} [name]
 * @property {string} when
 * @property {string} time
 * @property {string} from
 * @property {string} to
 * @property {string} providers
 * @property {number} bytes
 * @property {string} [error] Why its file cannot be read.
 * @property {string[]} [notes]
 */

/**
 * @typedef {object} CaptureList
 * @property {Capture[]} captures
 * @property {string} storage
 * @property {number} usedBytes
 * @property {string} [error]
 */

export {};
