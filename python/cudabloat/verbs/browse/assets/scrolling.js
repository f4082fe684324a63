// Lets Back and Forward return to where the reader had scrolled. The browser would try that before
// the view is drawn.

history.scrollRestoration = "manual";

/** This holds the offsets of each entry of the history, by the key in its state. */
const scrollOffsets = new Map();
let shownEntry;

const scrollers = () => [document.scrollingElement, ...document.querySelectorAll("aside .bars")];

function leaveEntry() {
  const offsets = scrollers().map((element) => element.scrollTop);
  scrollOffsets.set(shownEntry, offsets);
}

function enterEntry() {
  if (!history.state) history.replaceState(Math.random(), "");
  shownEntry = history.state;
  const offsets = scrollOffsets.get(shownEntry);
  // A kernel's view has its whole height only once the opcodes have been put in.
  if (offsets)
    requestAnimationFrame(() => scrollers().forEach((item, n) => item.scrollTo(0, offsets[n])));
}
