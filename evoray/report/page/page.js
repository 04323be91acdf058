const run = JSON.parse(document.getElementById("run").textContent);

// A string among the children becomes a text node, so a user's text is never read as markup.
function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function link(id) {
  if (!(id in run.candidates)) return id;
  const button = element("button", id);
  button.dataset.id = id;
  return button;
}

function lineage(id) {
  const steps = [];
  for (let at = id; at in run.candidates; at = run.candidates[at].parents[0]) {
    const { operator, parents } = run.candidates[at];
    const mates = parents.slice(1).flatMap((mate) => [" with ", link(mate)]);
    steps.push(element("li", link(at), ` ${operator}`, ...mates));
  }
  return element("ol", ...steps);
}

function copyable(text) {
  const button = element("button", "Copy");
  button.className = "copy";
  const block = element("div", element("h4", "Its text", button), element("pre", text));
  block.className = "text";
  return block;
}

async function copy(button) {
  const text = button.closest(".text").querySelector("pre");
  try {
    await navigator.clipboard.writeText(text.textContent);
    button.textContent = "Copied";
  } catch {
    // A page that is served without TLS has no clipboard.
    getSelection().selectAllChildren(text);
    button.textContent = "Selected: press Ctrl-C";
  }
  setTimeout(() => (button.textContent = "Copy"), 2000);
}

function choose(id) {
  const { generation, values, text, changes, parents, reason } = run.candidates[id];
  const changed = changes.map(([tag, words]) => element(tag, words));
  document.getElementById("chosen").replaceChildren(
    element("h3", `${id}, of generation ${generation}`),
    element("p", values.map((pair) => pair.join(" ")).join(", ")),
    ...(reason ? [element("p", `Its operator's reason: ${reason}`)] : []),
    ...(text ? [copyable(text)] : []),
    ...(changed.length ? [element("h4", `Changes from ${parents[0]}`), element("pre", ...changed)] : []),
    element("h4", "Lineage"),
    lineage(id),
  );
}

const axis = { automargin: true, gridcolor: "#e9edf1", zeroline: false, title: { standoff: 8 } };
const template = {
  layout: {
    font: { family: "system-ui, sans-serif", size: 12, color: "#1b1f24" },
    colorway: ["#2166ac", "#d95f02", "#52b0a4", "#e6b422", "#7b5ea7", "#9aa5b1"],
    margin: { l: 10, r: 10, t: 30, b: 10 },
    legend: { orientation: "h", x: 0, font: { size: 11 }, y: 1, yanchor: "bottom" },
    hovermode: "closest",
    xaxis: axis,
    yaxis: axis,
  },
};

for (const plot of document.querySelectorAll(".plot")) {
  const { data, layout } = run.figures[plot.dataset.group][plot.dataset.place];
  Plotly.newPlot(plot, data, { ...layout, template }, { responsive: true, displayModeBar: false, scrollZoom: false });
  plot.on("plotly_click", ({ points: [point] }) => point.customdata && choose(point.customdata));
}

document.addEventListener("click", ({ target }) => {
  if (target.classList?.contains("copy")) copy(target);
  if (!target.dataset?.id) return;
  choose(target.dataset.id);
  document.getElementById("chosen").scrollIntoView({ block: "nearest" });
});
choose(run.recommended);
