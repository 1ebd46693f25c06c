// The frame of the page: its tabs, its keys, and the choice of the view that the address names.

import { CallError, signIn } from "./api.js";
import { filesView, showOnly, switchAttempt } from "./browser.js";
import { commentsView } from "./comments.js";
import { conflictsView } from "./conflicts.js";
import {
  button,
  dialog,
  fill,
  h,
  keepingFocus,
  messageOf,
  placeholder,
  showingFailure,
  visibleName,
} from "./dom.js";
import { overviewView } from "./overview.js";
import { dropOutdatedPicks } from "./picks.js";
import { openPreview, previewView, readLanding, tray } from "./preview.js";
import {
  currentAttempt,
  go,
  keepPolling,
  link,
  notify,
  poll,
  route,
  setting,
  state,
  subscribe,
} from "./state.js";
import { timelineView } from "./timeline.js";

/** @import {Survey} from "./api.js" */
/** @import {View} from "./state.js" */

/** @type {Map<string, View>} */
const VIEWS = new Map([
  ["overview", overviewView()],
  ["files", filesView()],
  ["timeline", timelineView()],
  ["conflicts", conflictsView()],
  ["comments", commentsView()],
  ["preview", previewView()],
]);
const TABS = ["overview", "files", "timeline", "conflicts", "comments"];

const KEYS = [
  ["1 … 5", "Overview, files, timeline, conflicts, comments"],
  ["j  k", "Next and previous file"],
  ["o", "Open the file, in the overview"],
  ["n  p", "Next and previous change in the file"],
  ["x", "Tick the hunk, or else the file"],
  ["X", "Tick the file"],
  ["c", "Comment on the change; Ctrl+Enter saves"],
  ["[  ]", "Previous and next attempt"],
  ["J  K", "Earlier and later step, in the timeline"],
  ["s", "Split or unified"],
  ["r", "Formatted or lines"],
  ["/", "Filter the files"],
  ["a", "Preview what is ticked"],
  ["t", "Light or dark"],
  ["?", "This list"],
];

const [theme, setTheme] = setting("theme", "");

/** @param {string} id */
function part(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

function viewName() {
  const name = route().get("view") ?? "";
  return VIEWS.has(name) ? name : "overview";
}

function toggleTheme() {
  const isDark = theme() ? theme() === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  setTheme(isDark ? "light" : "dark");
}

function showKeys() {
  const rows = KEYS.map(([keys, what]) => [h("dt", {}, h("kbd", {}, keys)), h("dd", {}, what)]);
  return dialog("Keys", h("dl", "keys", rows));
}

/** @param {string} view */
function placeOfTab(view) {
  return { view, attempt: view === "conflicts" ? null : route().get("attempt") };
}

function header() {
  const attempts = state.attempts ?? [];
  /** @param {(survey: Survey) => unknown[]} of */
  const total = (of) =>
    attempts.reduce((sum, it) => sum + (it.survey ? of(it.survey).length : 0), 0);
  /** @type {Record<string, number>} */
  const counts = { conflicts: total((it) => it.conflicts), comments: total((it) => it.comments) };
  const tabs = TABS.map((name) =>
    h(
      "a",
      {
        href: link(placeOfTab(name)),
        "aria-current": name === viewName() && "page",
        "data-focus": `tab ${name}`,
      },
      name[0].toUpperCase() + name.slice(1),
      counts[name] > 0 && h("span", name === "conflicts" ? "badge bad" : "badge", counts[name]),
    ),
  );
  const sources = visibleName([...new Set(attempts.flatMap((it) => it.sources))].join(", "));
  return [
    h("h1", {}, "sandfs ", h("span", {}, "review")),
    h("nav", { className: "tabs", "aria-label": "Views" }, tabs),
    h("span", { className: "source spacer", title: sources }, sources),
    h("span", state.error ? "live off" : "live", state.error ? "offline" : "live"),
    button("Theme", toggleTheme, { className: "quiet", title: "Light or dark (t)" }),
    button("Keys", showKeys, { className: "quiet", title: "Keyboard shortcuts (?)" }),
  ];
}

function problem() {
  const { error } = state;
  const status = error instanceof CallError ? error.status : null;
  if (status === 401)
    return 'This tab has no valid token. Open the link that "sandfs review" printed.';
  if (status === 0)
    return 'The server does not answer. If you ended it, run "sandfs review" again.';
  return error ? messageOf(error) : "";
}

function draw() {
  document.documentElement.dataset.theme = theme();
  keepingFocus(() => {
    fill(part("top"), header());
    fill(part("tray"), state.attempts?.length ? tray() : null);
  });
  fill(part("banner"), state.attempts && problem());
  const view = VIEWS.get(viewName());
  if (!state.attempts) {
    const waiting = state.error
      ? placeholder("error", "The review cannot be opened", h("p", {}, problem()))
      : placeholder("loading", "Loading…");
    fill(part("view"), waiting);
  } else if (!state.attempts.length) {
    const hint = h(
      "p",
      {},
      "Make one with ",
      h("code", {}, "sandfs fork ./project try"),
      ", and it appears here.",
    );
    fill(part("view"), placeholder("empty", "There is no workspace to review", hint));
  } else if (view) {
    showOnly(part("view"), view.element);
    view.update();
  }
}

/** @param {number} step */
function stepAttempt(step) {
  const all = state.attempts ?? [];
  const position = all.findIndex((it) => it === currentAttempt());
  if (all.length) switchAttempt(all[(position + step + all.length) % all.length].id);
}

/** Handles a key, and returns whether it did. @param {string} key */
function press(key) {
  const tab = TABS[Number(key) - 1];
  if (tab) go(placeOfTab(tab));
  else if (key === "[" || key === "]") stepAttempt(key === "]" ? 1 : -1);
  else if (key === "a") showingFailure(openPreview);
  else if (key === "t") toggleTheme();
  else if (key === "?") showKeys();
  else return VIEWS.get(viewName())?.press?.(key) ?? false;
  return true;
}

addEventListener("keydown", (event) => {
  const { target } = event;
  const isSearch = target instanceof HTMLInputElement && target.type === "search";
  if (isSearch && (event.key === "Escape" || event.key === "Enter")) target.blur();
  const isTyping = isSearch || target instanceof HTMLTextAreaElement;
  // AltGr, which some keyboards need for brackets, counts as Ctrl and Alt.
  const isChord = event.metaKey || event.ctrlKey !== event.altKey;
  if (!isTyping && !isChord && !document.querySelector("dialog") && press(event.key))
    event.preventDefault();
});

async function enter() {
  // Without a token the first poll fails, and says what to do.
  await signIn().catch(() => {});
  await poll();
  await readLanding().catch(() => {});
}

addEventListener("hashchange", () => (route().has("token") ? enter() : notify()));
addEventListener("visibilitychange", () => document.hidden || poll());
subscribe(dropOutdatedPicks);
subscribe(draw);
draw();
await enter();
keepPolling();
