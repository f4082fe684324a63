// Showing the view that the URL names, and the keys that work everywhere.

const VIEWS = {
  overview: overviewView,
  treemap: treemapView,
  kernels: kernelsView,
  kernel: kernelView,
  advice: adviceView,
};

function render() {
  const state = currentState(),
    view = chosen(state, "view", Object.keys(VIEWS), "overview");
  const main = document.querySelector("main"),
    focused = document.activeElement?.id;
  const tab = (name, count) =>
    h(
      "a",
      {
        id: `tab-${name}`,
        href: link({ view: name, kernel: null }),
        "aria-current": name === (view === "kernel" ? "kernels" : view) && "page",
      },
      capital(name),
      count > 0 && h("small", count),
    );
  const failures = report.targets
    .flatMap((target) => target.gauges)
    .filter((gauge) => gauge.status === "failed");
  document
    .querySelector("header nav")
    .replaceChildren(
      tab("overview", failures.length),
      tab("treemap"),
      tab("kernels"),
      tab("advice", report.advice.recipes.length),
    );
  main.replaceChildren(
    h(
      `.view.${view}-view`,
      report.problems.map((problem) =>
        h("p.banner.failed", badge("failed", "incomplete"), problem),
      ),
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
  // A control keeps the focus when it is drawn again; after a link, the keyboard starts at the top.
  const control = document.getElementById(focused);
  if (!control) scrollTo(0, 0);
  (control ?? main).focus({ preventScroll: true });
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
    const crumbs = [...document.querySelectorAll(".crumbs a")];
    crumbs.at(currentState().get("view") === "kernel" ? -1 : -2)?.click();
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
  render();
});
