// Shows two pictures side by side, or one over the other with a slider.
//
// A picture is only ever the source of an `img`, in which the scripts of an SVG do not run.

import { fill, h, segments } from "./dom.js";

/** @import {Picture} from "./api.js" */

/**
 * @param {Picture} picture
 * @param {string} alt
 */
function image({ media_type, base64 }, alt) {
  const element = h("img", { alt, src: `data:${media_type};base64,${base64}` });
  element.onerror = () =>
    element.replaceWith(h("p", "note", "The browser cannot show this picture."));
  return element;
}

/**
 * @param {Picture | null | undefined} picture
 * @param {"Before" | "After"} caption
 */
function figure(picture, caption) {
  if (!picture) return null;
  const kind = caption === "Before" ? "deleted" : "added";
  return h("figure", kind, h("figcaption", {}, caption), image(picture, caption));
}

/**
 * @param {Picture} before
 * @param {Picture} after
 */
function slider(before, after) {
  const stage = h(
    "div",
    "stage",
    h("div", {}, image(before, "Before")),
    h("div", "over", image(after, "After")),
  );
  const input = h("input", {
    type: "range",
    value: "50",
    "aria-label": "Boundary between before and after",
  });
  input.oninput = () => stage.style.setProperty("--boundary", `${input.value}%`);
  return h("div", "slider", stage, h("label", {}, "Before", input, "After"));
}

/**
 * @param {Picture | null | undefined} before
 * @param {Picture | null | undefined} after
 */
export function renderImages(before, after) {
  const element = h("div", "images");
  /** @param {boolean} isSlider */
  function show(isSlider) {
    const pair = h("div", "pair", figure(before, "Before"), figure(after, "After"));
    if (!before || !after) return void fill(element, pair);
    /** @type {[string, boolean][]} */
    const choices = [
      ["Side by side", false],
      ["Slider", true],
    ];
    fill(
      element,
      segments("Pictures", choices, isSlider, show),
      isSlider ? slider(before, after) : pair,
    );
  }
  show(false);
  return element;
}
