// What samples can measure. A sample says its own measure and unit; this has only the words for them.

/**
 * @typedef {object} Measure
 * @property {string} label
 * @property {string} title
 * @property {string} [samples] Their name within a sentence.
 * @property {string} unit
 * @property {string} rate The unit of its weight over time.
 * @property {string} provider The one to advise, when a recording has no such samples.
 * @property {boolean} [level] A sample replaces an earlier one, where others add to it.
 */

/** @type {Record<string, Measure>} */
export const measures = {
  cpu: {
    label: "CPU",
    samples: "CPU samples",
    title: "Where the CPU's time goes",
    unit: "nanoseconds",
    rate: "cores",
    provider: "go.cpu",
  },
  wall: {
    label: "Wall",
    samples: "wall samples",
    title: "Where elapsed time goes, waiting included",
    unit: "nanoseconds",
    rate: "goroutines",
    provider: "go.wall",
  },
  alloc: {
    label: "Allocated",
    title: "Where memory is allocated",
    unit: "bytes",
    rate: "bytes/s",
    provider: "go.heap",
  },
  live: {
    label: "In use",
    title: "Where the memory that is still in use was allocated",
    unit: "bytes",
    rate: "",
    provider: "go.heap",
    level: true,
  },
};
