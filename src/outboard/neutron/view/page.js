// Draws the scene that page.py wrote. Its text enters the page only through `element` and `plain`.
"use strict";
const byId = (id) => document.getElementById(id);
const scene = JSON.parse(byId("scene").textContent);
const { pieces, rays, colours } = scene;
const [X, Y, Z, ALONG, LEFT, UP, TIME, FLOWN] = [0, 1, 2, 3, 4, 5, 6, 7]; // a point's columns
const GL = document.createElement("canvas").getContext("webgl"), HAS_GL = Boolean(GL);
// Without a graphics card, WebGL draws the flat views several times slower than SVG does.
const isEmulated = (gl) =>
  /swiftshader|llvmpipe|basic render/i.test(gl.getParameter(gl.getExtension("WEBGL_debug_renderer_info")?.UNMASKED_RENDERER_WEBGL ?? gl.RENDERER));
const FLAT = HAS_GL && !isEmulated(GL) && pieces.flatMap((piece) => piece.lines).length + rays.length > 2000 ? "scattergl" : "scatter";
const SLACK = 5e-5; // metres, by which a ray's line may miss a corner
const CROSS = { symbol: "x-thin", size: 5, line: { color: colours.lost, width: 1 } };
const CHOSEN = "#ffb000";
const SPECTRUM = ["#440154", "#453781", "#33638d", "#238a8d", "#29af7f", "#73d055", "#c9b800"];
const CONFIG = { responsive: true, displaylogo: false, showSendToCloud: false, doubleClick: false,
                 modeBarButtonsToRemove: ["select2d", "lasso2d", "autoScale2d", "resetScale2d", "sendChartToCloud"] };
const LAYOUT = { showlegend: false, hovermode: "closest", font: { family: "system-ui, sans-serif", size: 11 } };
const choppers = pieces.filter((piece) => piece.shut);
pieces.forEach((piece, index) => (piece.index = index));
let chosen = null;

// Plotly reads tags in its labels.
const plain = (text) => String(text).replace(/&/g, "&amp;").replace(/</g, "&lt;").replace(/>/g, "&gt;");
const lossOf = (piece) => `${Math.max(0.1, (100 * piece.lost) / piece.arrived).toFixed(1)}%`.replace(/^0\.1/, "≤0.1");
const short = (number) => String(Number(number.toPrecision(4)));
const label = (piece) => `${plain(piece.name)} (${plain(piece.type)})`;
const flatColumns = () => (byId("straight").checked ? [ALONG, LEFT, UP] : [Z, X, Y]);

function element(tag, text = "", className = "", ...children) {
  const made = Object.assign(document.createElement(tag), { textContent: text, className });
  made.append(...children);
  return made;
}

// Many lines as one trace. Each of `lines` is [points, the instance that a click chooses, the hover text].
function trace(lines, columns, style, longest = Infinity) {
  const made = { mode: "lines", hoverinfo: "text", customdata: [], hovertext: [], ...style };
  const names = ["x", "y", "z"].slice(0, columns.length);
  names.forEach((name) => (made[name] = []));
  const put = (values, index, text) => {
    names.forEach((name, k) => made[name].push(values && values[k]));
    made.customdata.push(index);
    made.hovertext.push(text);
  };
  for (const [points, index, text] of lines) {
    let last = null;
    for (const point of points) {
      const next = columns.map((column) => point[column]);
      const steps = last ? Math.min(Math.ceil(Math.abs(next[0] - last[0]) / longest), 200) : 0;
      for (let k = 1; k < steps; k++) put(next.map((v, c) => last[c] + ((v - last[c]) * k) / steps), index, text);
      put((last = next), index, text); // only points can be clicked, so a long line gets some on its way
    }
    if (made.mode === "lines") put(null, null, "");
  }
  return made;
}

// Plotly does not look again at traces that it has seen. These depend only on the ticked boxes.
const built = new Map();
function once(name, build) {
  const key = [name, ...["through", "lost", "straight"].map((id) => byId(id).checked)].join();
  if (!built.has(key)) built.set(key, build());
  return built.get(key);
}

// Without the corners that do not show in these columns, as a bounce off the floor does not from above.
function simplified(points, columns) {
  const isNear = (point, from, to) => {
    let [ahead, square, miss] = [0, 0, 0];
    for (const c of columns) (ahead += (point[c] - from[c]) * (to[c] - from[c])), (square += (to[c] - from[c]) ** 2);
    const share = Math.min(Math.max(ahead / square || 0, 0), 1);
    for (const c of columns) miss += (from[c] + share * (to[c] - from[c]) - point[c]) ** 2;
    return miss < SLACK ** 2;
  };
  let last = 0;
  return points.filter((_, k) => {
    const next = k && points[k + 1];
    if (next && k - last < 50 && points.slice(last + 1, k + 1).every((each) => isNear(each, points[last], next))) return false;
    last = k;
    return true;
  });
}

// Without the lines that others hide in these columns.
function distinct(lines, columns) {
  const key = (line) => line.map((point) => columns.map((column) => point[column])).sort().join();
  return [...new Map(lines.map((line) => [line.length > 2 ? line : key(line), line])).values()];
}

// The stretches of `trace`'s lines that may reach into the 3D view's box.
function inBox(lines) {
  const meets = (a, b) => [X, Y, Z].every((c) => Math.max(a[c], b[c]) >= spaceRanges[c][0] && Math.min(a[c], b[c]) <= spaceRanges[c][1]);
  return lines.flatMap(([points, ...rest]) => {
    const first = points.findIndex((point, k) => meets(point, points[k + 1] ?? point));
    const last = points.findLastIndex((point, k) => meets(point, points[k - 1] ?? point));
    return first < 0 ? [] : [[points.slice(first, last + 1), ...rest]];
  });
}

function fate(ray) {
  const end = ray.lostIn === null ? "gets through" : `lost in ${label(pieces[ray.lostIn])}`;
  return `${short(ray.wavelength)} Å, ${end}`;
}

const raysThat = (id) => (byId(id).checked ? rays.filter((ray) => (ray.lostIn === null) === (id === "through")) : []);
const ends = (some) => some.map((ray) => [ray.points.slice(-1), ray.lostIn, fate(ray)]);
const outlines = (some, columns) => some.flatMap((piece) => {
  const text = label(piece), lines = columns.length === 3 ? piece.lines : distinct(piece.walls ?? piece.lines, columns);
  return lines.map((line) => [line, piece.index, text]);
});
const origins = (some) => some.map((piece) => [[piece.place], piece.index, label(piece)]);

function traces(columns, base, longest) {
  const is3d = columns.length === 3, thick = is3d ? 2 : 1, made = [];
  const add = (lines, style, step) => made.push(trace(is3d ? inBox(lines) : lines, columns, { ...base, ...style }, step));
  for (const id of ["lost", "through"]) {
    const line = { color: colours[id], width: is3d ? 1 : 0.8 };
    const lines = once(`${id} ${columns}`, () => raysThat(id).map((ray) => [simplified(ray.points, columns)]));
    add(lines, { line, opacity: 0.4, hoverinfo: is3d ? "none" : "skip" });
  }
  for (const [kind, color] of Object.entries(colours)) {
    const own = pieces.filter((piece) => piece.kind === kind);
    if (own.length) add(outlines(own, columns), { line: { color, width: 1.3 * thick } }, longest);
  }
  const bare = pieces.filter((piece) => !piece.lines.length && (!is3d || inBox(origins([piece])).length));
  add(origins(bare), { mode: "markers", marker: { size: is3d ? 1.5 : 4, color: bare.map((piece) => colours[piece.kind]) } });
  add(ends(raysThat("lost")), { mode: "markers", marker: is3d ? { color: colours.lost, size: 1.5 } : CROSS });
  add(ends(raysThat("through")), { mode: "markers", marker: { color: colours.through, size: is3d ? 1.5 : 4 } });
  return made;
}

// The chosen instance, in the flat views. Shapes can change without a redraw of the traces.
function marks() {
  const [along, left, up] = flatColumns(), line = { color: CHOSEN, width: 3 };
  if (!chosen) return [];
  const path = (column) => chosen.lines.map((each) => "M" + each.map((p) => `${p[along]},${p[column]}`).join("L")).join("");
  const at = chosen.place[along];
  return [
    { type: "line", x0: at, x1: at, y0: 0, y1: 1, yref: "paper", line: { color: CHOSEN, width: 1, dash: "dot" } },
    ...(chosen.lines.length ? [{ type: "path", path: path(left), line }, { type: "path", path: path(up), yref: "y2", line }] : []),
  ];
}

// And in 3D, where a name with an arrow finds it even if it is small.
function pointer() {
  if (!chosen) return [];
  const [x, y, z] = [Z, X, Y].map((column) => chosen.place[column]);
  return [{ x, y, z, text: plain(chosen.name), ax: 0, ay: -45, arrowcolor: CHOSEN, arrowwidth: 2, bgcolor: "#fff1c2" }];
}

// The [low, high] of each column over some points, with a margin.
function extent(points, margin = 0.06) {
  return [X, Y, Z, ALONG, LEFT, UP].map((column) => {
    let [low, high] = [Infinity, -Infinity];
    for (const point of points) [low, high] = [Math.min(low, point[column]), Math.max(high, point[column])];
    const room = Math.max(margin * (high - low), 0.01);
    return [low - room, high + room];
  });
}

const pointsOf = (some) => some.flatMap((piece) => [piece.place, ...piece.lines.flat()]);
const BEAM = scene.bounds[0].map((low, column) => [low, scene.bounds[1][column]]);
const solid = pieces.filter((piece) => piece.kind !== "Frames");
const ALL = extent(pointsOf(solid.length ? solid : pieces), 0.03);
let flatRanges = BEAM, spaceRanges = ALL, fits = 0, pending = 0;

// Unless it is to scale, a long instrument's longest axis is compressed to three times the next.
// A note says how much: a new title for a 3D axis would have to be cut into triangles at each zoom.
function spaceLayout() {
  const ranges = [Z, X, Y].map((column) => spaceRanges[column]);
  const sizes = ranges.map(([low, high]) => high - low), [longest, next] = [...sizes].sort((a, b) => b - a);
  const limit = byId("true").checked || longest < 6 * next ? longest : 3 * next;
  const layout = { aspectmode: "manual", aspectratio: {}, uirevision: "kept", annotations: pointer(),
                   camera: { eye: { x: -0.5, y: -2.1, z: 1.35 }, center: { x: 0, y: 0, z: -0.2 } } };
  const notes = [], box = byId("space"), [long, wide, high] = sizes.map((size) => Math.min(size, limit) / limit);
  const scale = Math.min((1.55 * box.clientWidth) / box.clientHeight / (long + 0.5 * wide), 1.5 / (0.2 * long + 0.6 * wide + 0.8 * high), 3.4);
  ["x", "y", "z"].forEach((name, k) => {
    const factor = sizes[k] / Math.min(sizes[k], limit);
    layout.aspectratio[name] = scale * [long, wide, high][k];
    const text = `${"zxy"[k]} [m]`;
    if (factor > 1.05) notes.push(`${"zxy"[k]} is compressed ${Number(factor.toPrecision(2))}×`);
    layout[`${name}axis`] = { title: { text }, range: [...ranges[k]], showspikes: false, nticks: sizes[k] < limit / 4 ? 3 : 6,
                              showticklabels: sizes[k] > limit / 15 };
  });
  const note = { text: notes.join(), x: 0.02, y: 0.98, xref: "paper", yref: "paper", showarrow: false, font: { size: 13 } };
  return { scene: layout, annotations: notes.length ? [note] : [] };
}

function drawSpace() {
  if (!HAS_GL) return byId("space").replaceChildren(element("p", "The 3D view needs WebGL, which is off here.", "faint"));
  const layout = { ...LAYOUT, margin: { l: 0, r: 0, t: 0, b: 0 }, ...spaceLayout() };
  clearTimeout(pending);
  return Plotly.react("space", traces([Z, X, Y], { type: "scatter3d" }, Infinity), layout, CONFIG);
}

// The 3D view is the dearest to draw, so it waits until the hand has come to rest.
function drawSpaceSoon() {
  clearTimeout(pending);
  pending = setTimeout(drawSpace, 200);
}

function drawFlat() {
  const [along, left, up] = flatColumns(), longest = (ALL[along][1] - ALL[along][0]) / 150;
  const titles = byId("straight").checked
    ? ["Distance along the beam [m]", "Top view<br>left [m]", "Side view<br>up [m]"]
    : ["z [m]", "Top view<br>x [m]", "Side view<br>y [m]"];
  const axis = (k, column, more) =>
    ({ title: { text: titles[k] }, range: [...flatRanges[column]], zeroline: false, showline: true, mirror: true, linecolor: "#c3cad2", ...more });
  const layout = { ...LAYOUT, margin: { l: 75, r: 15, t: 24, b: 40 }, uirevision: fits, shapes: marks(),
                   xaxis: axis(0, along, { anchor: "y2", mirror: "all" }), yaxis: axis(1, left, { domain: [0.52, 1], mirror: "all" }),
                   yaxis2: axis(2, up, { domain: [0, 0.48] }) };
  const data = once("flat", () =>
    [...traces([along, left], { type: FLAT }, longest), ...traces([along, up], { type: FLAT, yaxis: "y2" }, longest)]);
  return Plotly.react("flat", data, layout, CONFIG);
}

function timingTraces() {
  const [lost, through] = ["lost", "through"].map((id) => raysThat(id).filter((ray) => ray.isTimed));
  const shown = [...lost, ...through], columns = [TIME, FLOWN], data = [];
  const sorted = shown.map((ray) => ray.wavelength).sort((a, b) => a - b);
  const edges = SPECTRUM.map((_, k) => sorted[Math.floor((k * sorted.length) / SPECTRUM.length)]);
  const add = (lines, style) => data.push(trace(lines, columns, { type: "scatter", showlegend: false, ...style }));
  SPECTRUM.forEach((color, k) => {
    const own = shown.filter((ray) => edges.findLastIndex((edge) => edge <= ray.wavelength) === k);
    const name = own.length ? `from ${Number(edges[k].toPrecision(3))} Å` : "";
    add(own.map((ray) => [simplified(ray.points, columns)]), { line: { color, width: 0.8 }, hoverinfo: "skip", name, showlegend: true });
  });
  const at = (piece, time) => ({ [TIME]: time, [FLOWN]: piece.place[ALONG] });
  const lines = (times) => choppers.flatMap((piece) =>
    times(piece).map((some) => [some.map((time) => at(piece, time)), piece.index, label(piece)]));
  add(lines(() => [scene.period]), { line: { color: "#9aa3ad", width: 1 } });
  add(lines((piece) => piece.shut), { line: { color: "#111", width: 4 }, name: "shut", showlegend: true });
  const tick = { symbol: "line-ns", size: 4, line: { color: "#111", width: 1 } };
  add(lines((piece) => (piece.shut.length ? [] : [piece.stops])), { mode: "markers", marker: tick, name: "stopped", showlegend: true });
  add(ends(lost), { mode: "markers", marker: CROSS });
  add(ends(through), { mode: "markers", marker: { color: colours.through, size: 4 } });
  return data;
}

function drawTiming() {
  if (!choppers.length) return byId("timing").remove();
  const axis = (text, more) => ({ title: { text }, zeroline: false, showline: true, mirror: true, linecolor: "#c3cad2", ...more });
  const layout = { ...LAYOUT, margin: { l: 50, r: 10, t: 26, b: 40 }, showlegend: true, uirevision: fits,
                   xaxis: axis("Time [ms]", { range: [...scene.period] }), yaxis: axis("Distance flown [m]") };
  return Plotly.react("timing", once("timing", timingTraces), layout, CONFIG);
}

const drawAll = () => Promise.all([byId("timing") && drawTiming(), drawSpace(), drawFlat()]);

function fit(flat, space) {
  [flatRanges, spaceRanges] = [flat, space];
  fits += 1;
  drawSpaceSoon();
  return Promise.all([byId("timing") && drawTiming(), drawFlat()]);
}

// The 3D view takes the instances, or the parts of them, that the flat views span.
function follow(change) {
  if (!Object.keys(change).some((key) => key.startsWith("xaxis."))) return;
  const [along] = flatColumns(), [low, high] = byId("flat").layout.xaxis.range, inside = [];
  for (const line of [...solid.flatMap((piece) => piece.lines), ...solid.map((piece) => [piece.place])]) {
    line.forEach((point, k) => {
      if (point[along] >= low && point[along] <= high) inside.push(point);
      for (const edge of k ? [low, high] : []) {
        const last = line[k - 1], share = (edge - last[along]) / (point[along] - last[along]);
        if (share > 0 && share < 1) inside.push(point.map((value, c) => last[c] + share * (value - last[c])));
      }
    });
  }
  if (inside.length) spaceRanges = extent(inside);
  drawSpaceSoon();
}

function describe(piece) {
  const count = (number) => number.toLocaleString("en");
  const table = (rows) => element("table", "", "", ...rows.map(([name, value, className]) =>
    element("tr", "", className, element("td", name), element("td", value))));
  const facts = [
    ["Rays in", count(piece.arrived)],
    ["Lost", count(piece.lost) + (piece.lost ? ` (${lossOf(piece)})` : "")],
    ...(piece.intensity === null ? [] : [["Intensity out", `${piece.intensity.toExponential(3)} n/s`]]),
    ["Along the beam", `${Number(piece.place[ALONG].toFixed(4))} m`],
    ["x, y, z", `${piece.place.slice(0, 3).map((value) => Number(value.toFixed(4))).join(", ")} m`],
    ...piece.clauses,
  ];
  const isLiteral = (value, given) => [value, `"${value}"`].includes(given) || Number(given) === Number(value);
  const given = piece.settings.filter((each) => each[2]);
  const settings = [
    ...given.map(([name, value, text]) => [name, isLiteral(value, text) ? value : `${value}  ← ${text}`]),
    ...piece.settings.filter((each) => !each[2]).map(([name, value]) => [name, value, "faint"]),
  ];
  const zoom = element("button", "Zoom to it");
  zoom.onclick = () => {
    const near = extent(pointsOf([piece]), 0.3), widest = Math.max(...near.slice(0, 3).map(([low, high]) => high - low));
    const roomy = near.map(([low, high]) => (high - low < 0.03 ? [low - widest / 2, high + widest / 2] : [low, high]));
    fit(roomy, roomy);
  };
  byId("details").replaceChildren(zoom, element("h2", piece.name), element("div", `${piece.type}, ${piece.source}`, "faint"),
                                  table(facts), table(settings));
}

function choose(piece) {
  if (!piece || piece === chosen) return;
  chosen?.row.classList.remove("chosen");
  (chosen = piece).row.classList.add("chosen");
  piece.row.scrollIntoView({ block: "nearest" });
  describe(piece);
  // Plotly must not redraw inside its own click.
  setTimeout(() => Plotly.relayout("flat", { shapes: marks() }));
  if (HAS_GL) setTimeout(() => Plotly.relayout("space", { "scene.annotations": pointer() }), 50);
}

// In 3D a ray may cover the instance that was meant.
function nearest({ x, y, z }) {
  const gap = (piece) => pointsOf([piece]).reduce((least, p) => Math.min(least, Math.hypot(p[Z] - x, p[X] - y, p[Y] - z)), Infinity);
  const gaps = solid.map(gap);
  return solid[gaps.indexOf(Math.min(...gaps))];
}

function listen(id) {
  byId(id)?.on?.("plotly_click", ({ points: [hit] }) => choose(pieces[hit.customdata] ?? (id === "space" && nearest(hit))));
}

document.title = byId("name").textContent = scene.name;
byId("caption").textContent = scene.caption;
byId("parameters").textContent = scene.parameters;
for (const piece of pieces) {
  const share = piece.lost ? `${lossOf(piece)} lost` : "";
  piece.row = element("button", "", "", element("span", piece.name), element("span", piece.type, "faint"), element("span", share, "share"));
  piece.row.style.borderLeftColor = colours[piece.kind];
  piece.row.onclick = () => choose(piece);
  byId("list").append(piece.row);
}
byId("filter").oninput = ({ target }) => {
  for (const piece of pieces) piece.row.hidden = !`${piece.name} ${piece.type}`.toLowerCase().includes(target.value.toLowerCase());
};
for (const id of ["through", "lost"]) {
  byId(id).parentNode.style.color = colours[id];
  byId(id).onchange = drawAll;
}
byId("true").onchange = drawSpace;
byId("large").onchange = ({ target }) => {
  document.querySelector("main").classList.toggle("large", target.checked);
  window.dispatchEvent(new Event("resize"));
  drawSpace();
};
byId("straight").onchange = byId("beam").onclick = () => fit(BEAM, ALL);
byId("all").onclick = () => fit(ALL, ALL);
drawAll().then(() => {
  ["space", "flat", "timing"].forEach(listen);
  byId("flat").on("plotly_relayout", follow);
  for (const id of ["flat", "timing"]) byId(id)?.on("plotly_doubleclick", () => fit(BEAM, ALL));
  document.body.dataset.state = "drawn";
});
