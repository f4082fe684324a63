// Shows the view that the URL names, and handles the keys that work in every view.

const VIEWS = {
  overview: overviewView,
  treemap: treemapView,
  kernels: kernelsView,
  kernel: kernelView,
  list: listView,
  advice: adviceView,
};
const TABS = { overview: "Overview", treemap: "Treemap", kernels: "Kernels", advice: "Advice" };
const TAB_OF_VIEW = { kernel: "kernels", list: "overview" };

const currentView = () => chosen(currentState(), "view", Object.keys(VIEWS), "overview");

function drawTabs() {
  const view = currentView();
  const tab = (name, count = 0) =>
    h(
      "a",
      {
        id: `tab-${name}`,
        href: link({ view: name, kernel: null, list: null }),
        "aria-current": name === (TAB_OF_VIEW[view] ?? view) && "page",
      },
      TABS[name],
      count > 0 && h("small", count),
    );
  document
    .querySelector("header nav")
    .replaceChildren(
      tab("overview", equalVerdicts("failed").length),
      tab("treemap"),
      tab("kernels"),
      tab("advice", report.advice.code_blocks.length),
    );
}

function render() {
  const state = currentState(),
    view = currentView();
  const main = document.querySelector("main"),
    focused = document.activeElement?.id;
  leaveEntry();
  drawTabs();
  main.replaceChildren(
    h(
      `.view.${view}-view`,
      report.problems.map((problem) =>
        h("p.banner.failed", badge("failed", "incomplete"), problem),
      ),
      report.unfinished.map((note) => h("p.banner.unfinished", note)),
      report.filtered &&
        h(
          "p.banner",
          "The command's filters have left some of the code out of the totals, the treemap and the kernels.",
        ),
      VIEWS[view](state),
      report.caveat && h("p.note", `"launched" comes from traces. ${report.caveat}`),
      h("footer", report.generator),
    ),
  );
  main.dataset.view = view;
  fitLists();
  // A control keeps the focus when it is drawn again; after a link, the keyboard starts at the top.
  const control = document.getElementById(focused);
  if (!control) scrollTo(0, 0);
  (control ?? main).focus({ preventScroll: true });
  enterEntry();
}

function onKey(event) {
  if (event.target.matches("input, select") || event.ctrlKey || event.metaKey || event.altKey)
    return;
  if (event.key === "/") {
    event.preventDefault();
    if (!document.getElementById("search")) {
      history.pushState(null, "", link({ view: "kernels", kernel: null }));
      render();
    }
    document.getElementById("search").focus();
  } else if (event.key === "Escape") {
    const crumbs = [...(document.querySelector(".crumbs")?.querySelectorAll("a") ?? [])];
    crumbs.at(currentState().get("view") === "kernel" ? -1 : -2)?.click();
  } else if (event.key.startsWith("Arrow") && event.target.matches("main")) {
    // The tile that had the focus is gone after a zoom, so the first tile takes it.
    const first = document.querySelector(".treemap a");
    if (first instanceof HTMLElement) {
      event.preventDefault();
      first.focus();
    }
  }
}

// The opcodes follow this script, so that the rest is unpacked while the browser reads them.
Promise.all([
  unpack("cells"),
  new Promise((done) => addEventListener("DOMContentLoaded", done)),
]).then(([data]) => {
  [report, cube] = [data, new Cube(data)];
  addEventListener("hashchange", render);
  addEventListener("keydown", onKey);
  addEventListener("resize", fitLists);
  render();
});
