// The curl command for a call to the API.

import { queryString } from "./route.js";

/**
 * @typedef {object} Call
 * @property {"GET" | "POST" | "DELETE"} [method]
 * @property {Record<string, string>} [headers] That only the page needs.
 * @property {string} path Under the prefix, with no leading slash.
 * @property {import("./route.js").Params} [params] Empty ones are left out.
 * @property {string} [saveAs] A file for curl to write to.
 * @property {boolean} [streams]
 */

/** @param {string} word Quotes it for a POSIX shell, unless it needs none. */
export function shellQuote(word) {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;
}

/**
 * @param {string} base The API's URL, ending in a slash.
 * @param {Call} call
 * @param {boolean} needsToken The command names the variable; the page never sees the token.
 */
export function curlCommand(base, { method = "GET", path, params = {}, saveAs, streams }, needsToken) {
  const words = ["curl"];
  if (streams) words.push("-N");
  if (needsToken) words.push('-H "Authorization: Bearer $DIAG_TOKEN"');
  // Without -f, curl would save a refusal as the file.
  if (saveAs) words.push("-f", "-o", shellQuote(saveAs));
  const form = method === "POST" ? Object.entries(params).filter(([, value]) => value) : [];
  if (method !== "GET" && form.length === 0) words.push("-X", method);
  words.push(shellQuote(base + path + (method === "POST" ? "" : queryString(params))));
  for (const [key, value] of form) {
    words.push(/[&+%\s]/.test(value ?? "") ? "--data-urlencode" : "-d", shellQuote(`${key}=${value}`));
  }
  return words.join(" ");
}
