// The types of stacks and profiles.

/**
 * @typedef {object} Frame
 * @property {string} func
 * @property {string} [file]
 * @property {number} [line]
 * @property {boolean} [user] The server says that it is the program's own code.
 * @property {boolean} [waits] The server says that it is only a means of waiting.
 */

/** @typedef {{frames: Frame[]}} Stack Leaf first. Equal stacks are nearly always one object. */
/** @typedef {Map<Stack, number>} Profile Weight by stack. */

export {};
