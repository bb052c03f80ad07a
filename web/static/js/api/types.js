// The shapes of the API's answers, as far as the page reads them. /openapi.json has them in full.

/** @typedef {import("../model/samples.js").Frame} Frame */

/** @typedef {{pid: number, name: string, host: string, goVersion: string, os: string, arch: string}} ProcessInfo */

/**
 * @typedef {object} RecordingInfo
 * @property {ProcessInfo} process
 * @property {{provider: string, roles?: string[], measures?: string[]}[]} taken
 * @property {{subject: string, aspect?: string, text: string}[]} notes
 */

/**
 * @typedef {object} Info
 * @property {ProcessInfo} process
 * @property {string} started
 * @property {boolean} [view] The server is diagpipe view.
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
 * @property {{name: string, level: string, keywords: string, role?: string, fields: {name: string}[]}[]} events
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
 * @property {string} [stopped]
 * @property {string} [expires]
 * @property {string} oldest
 * @property {number | bigint} [durationNs]
 * @property {number} [idleNs]
 * @property {number} readers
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
 * @property {{uses?: {engine: string, hz: number}[], snapshot?: {achievedHz: number}}} wall
 */

/**
 * @typedef {object} SampleDensity
 * @property {string} from
 * @property {number} stepNs
 * @property {number[]} weights
 * @property {string[]} routes
 * @property {RecordingInfo["notes"]} notes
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
 * @property {boolean} [stream]
 * @property {boolean} [inferred] Nobody declared it.
 * @property {boolean} [longPoll] Its route looks like one that waits on purpose.
 * @property {boolean} [unrecorded] It has no explanation of its own.
 * @property {string} [traceId]
 * @property {Frame[]} [stack]
 */

/**
 * @typedef {object} RequestList
 * @property {Request[]} requests
 * @property {number} total
 * @property {number} [inFlight]
 * @property {number} [inferred]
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

/** @typedef {{at: Frame, stack?: Frame[], count: number, durationNs: number, request?: Request, leaked?: boolean}} Holder */

/** @typedef {{summary: string, guess?: boolean, madeAt?: Frame, canceledAt?: Frame, timeoutNs?: number}} Cancellation */

/**
 * @typedef {object} Stretch A goroutine's time in one state, or in several brief ones.
 * @property {number} offsetNs
 * @property {number} durationNs
 * @property {string} kind
 * @property {number} [parts]
 * @property {Frame} [at]
 * @property {number} [wokenBy]
 * @property {Frame} [wokenAt]
 */

/**
 * @typedef {object} Lane
 * @property {number} goroutine
 * @property {string} [relation] To the goroutine of.
 * @property {number} [of]
 * @property {boolean} [guess]
 * @property {Frame} [at]
 * @property {Frame[]} [stack]
 * @property {Request} [request]
 * @property {number} durationNs
 * @property {Stretch[]} stretches
 */

/**
 * @typedef {object} Explanation
 * @property {Request} request
 * @property {{kind: string, summary: string, guess?: boolean, at?: Frame, culprit?: Frame & {request?: Request}, holders?: Holder[]}} cause
 * @property {{kind: string, durationNs: number}[]} [time]
 * @property {{kind: string, durationNs: number, count: number, summary: string, guess?: boolean, stack?: Frame[], chain?: Link[]}[]} [waits]
 * @property {Call[]} [calls]
 * @property {number} [callsOmitted]
 * @property {Lane[]} [lanes]
 * @property {number} [lanesOmitted]
 * @property {Cancellation[]} [canceled]
 * @property {{offsetNs: number, type: string, name: string, summary: string, durationNs?: number}[]} [timeline]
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
 * @property {string} [file]
 * @property {ProcessInfo} [process]
 * @property {{kind: string, probable?: boolean, doubt?: string, summary: string, text?: string}} [death]
 * @property {string} [error] Why its file cannot be read.
 * @property {string[]} [notes]
 */

/**
 * @typedef {object} CaptureList
 * @property {Capture[]} captures
 * @property {string} storage
 * @property {number} usedBytes
 * @property {number} [deathBytes]
 * @property {string} [error]
 */

/**
 * @typedef {object} Call
 * @property {string} kind
 * @property {string} name
 * @property {string} [system]
 * @property {number} offsetNs
 * @property {number} durationNs
 * @property {number} [status]
 * @property {string} [failure]
 * @property {boolean} [inFlight]
 * @property {Frame} [at]
 */

/**
 * @typedef {object} Waiting Some goroutines of a hang.
 * @property {number} count
 * @property {Frame} at
 * @property {string} does
 * @property {string} [has] What others want of them.
 * @property {Frame} [lockedAt]
 * @property {boolean} [guess] That they have it.
 * @property {string} [route]
 * @property {Frame[] | null} stack
 */

/**
 * @typedef {object} Evidence
 * @property {number | bigint} [request]
 * @property {string} [route]
 * @property {string} [capture] Of an earlier death.
 * @property {Cancellation} [canceled]
 * @property {Holder[]} [holders]
 * @property {string} [pattern]
 * @property {number} [count]
 * @property {Waiting[]} [root] Of a hang. In a cycle, each has what the one before waits for.
 * @property {boolean} [cycle]
 * @property {Waiting[] | null} [behind]
 */

/**
 * @typedef {object} Finding
 * @property {string} kind
 * @property {string} severity
 * @property {string} summary
 * @property {string} [advice]
 * @property {string[]} [details]
 * @property {Frame} [at] Where the trouble showed.
 * @property {(Frame & {guess: boolean})[]} culprits The code to change, most likely first.
 * @property {Evidence} [evidence]
 */

/** @typedef {{findings: Finding[] | null, checked: string[], unknown: {kind: string, reason: string}[], notes?: string[]}} Diagnosis */

/**
 * @typedef {object} GoroutineGroup
 * @property {number} count
 * @property {number} [growth]
 * @property {number} [perSecond]
 * @property {boolean} [growing]
 * @property {boolean} [stuck]
 * @property {boolean} [idle]
 * @property {string} state
 * @property {number} [atLeastNs]
 * @property {Frame} [at]
 * @property {string} [waitsFor] The locks, channels or descriptors.
 * @property {string} [library]
 * @property {Frame} [startedBy]
 * @property {{route: string, count: number}[]} [routes]
 * @property {Frame[]} [stack]
 */

/**
 * @typedef {object} Goroutines
 * @property {string} summary
 * @property {number} total
 * @property {GoroutineGroup[]} groups
 * @property {Finding[]} findings
 * @property {string[]} [notes]
 */

/**
 * @typedef {object} DescriptorGroup
 * @property {string} kind
 * @property {string} name
 * @property {boolean} [inbound]
 * @property {string} [state]
 * @property {number} count
 * @property {number} perSecond
 * @property {boolean} [growing]
 * @property {number} [unread]
 * @property {number} [quiet]
 * @property {Frame} [openedBy]
 * @property {number[]} [counts] At the answer's times.
 */

/** @typedef {{summary: string, total: number, findings: Finding[], groups: DescriptorGroup[], times?: string[], notes?: string[]}} Descriptors */

/**
 * @typedef {object} HeapNode
 * @property {string} name
 * @property {number} bytes With its children.
 * @property {number} objects
 * @property {number} [growthBytes]
 * @property {boolean} [user]
 * @property {boolean} [guessed]
 * @property {HeapNode[]} [children]
 */

/**
 * @typedef {object} Heap
 * @property {string} summary
 * @property {string} [reason] Why it is not from a walk.
 * @property {Record<string, number>} memory
 * @property {number} foundBytes
 * @property {number} liveBytes
 * @property {{root: string, path: string[], objects: number, summary: string, allocatedAt?: Frame}[]} holders
 * @property {HeapNode[]} tree
 * @property {string[]} [notes]
 */

export {};
