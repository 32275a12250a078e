// A bundle of its own, which is loaded with the first formula.

import temml from "temml";

/** It builds MathML elements and parses no markup. Links and pictures are not allowed. Bad TeX throws. */
export function typeset(tex: string, element: HTMLElement, displayMode: boolean) {
  temml.render(tex, element, { displayMode, throwOnError: true, trust: false, maxSize: [20, 300], maxExpand: 200 });
}
