// Light and dark. The style sheet owns the colours; canvases ask for them here.

const storageKey = "diagpipe.theme";
const systemDark = matchMedia("(prefers-color-scheme: dark)");
/** @type {Map<string, string>} */
const colors = new Map();

export function isDark() {
  return document.documentElement.dataset.theme === "dark";
}

/** @param {string} name A custom property of the style sheet, without its dashes. */
export function color(name) {
  let value = colors.get(name);
  if (!value) {
    const probe = document.body.appendChild(document.createElement("i"));
    probe.style.color = `var(--${name})`;
    value = getComputedStyle(probe).color;
    probe.remove();
    colors.set(name, value);
  }
  return value;
}

/** @param {boolean} dark */
function apply(dark) {
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  colors.clear();
}

/** Follows the system, unless the user has chosen otherwise. */
export function startTheme() {
  const follow = () => {
    const chosen = withStorage((storage) => storage.getItem(storageKey));
    apply(chosen ? chosen === "dark" : systemDark.matches);
  };
  systemDark.addEventListener("change", follow);
  follow();
}

export function toggleTheme() {
  apply(!isDark());
  withStorage((storage) =>
    isDark() === systemDark.matches
      ? storage.removeItem(storageKey)
      : storage.setItem(storageKey, isDark() ? "dark" : "light"),
  );
}

/**
 * @template T
 * @param {(storage: Storage) => T} use
 */
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null; // The browser blocks site data, so a choice lasts until the page closes.
  }
}
