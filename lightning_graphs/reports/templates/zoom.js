// A treemap of one level at a time. Users' names reach the page only as text nodes.
const facts = JSON.parse(document.getElementById("facts").textContent);
const [map, card, trail] = ["map", "card", "trail"].map((id) => document.getElementById(id));
const classNames = new Map(facts.classes);
const colours = new Map(facts.colours);
const count = (number) => number.toLocaleString("en");
const total = (numbers) => numbers.reduce((sum, number) => sum + number, 0);
const commonestFirst = (counts) => Object.entries(counts).sort((a, b) => b[1] - a[1]);

const whole = { title: "Whole graph", size: facts.nodes, children: [] };
const clusters = new Map();
for (const { level, groups } of [...facts.levels].reverse()) {
  for (const group of groups) {
    const above = clusters.get(`${level + 1}-${group.parent}`) ?? whole;
    const cluster = { ...group, level, above, children: [], title: `Level ${level}, cluster ${group.cluster}` };
    above.children.push(cluster);
    clusters.set(`${level}-${group.cluster}`, cluster);
  }
}

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function painted(className, name, flex = "") {
  const made = element("i", className);
  Object.assign(made.style, { background: colours.get(name), flex });
  return made;
}

// Halve the items by size, and the box along its longer side, until each item has a box.
function boxes(items, left, top, width, height) {
  if (items.length < 2) return items.map((item) => [item, { left, top, width, height }]);
  const all = total(items.map((item) => item.size));
  let cut = 1;
  let first = items[0].size;
  while (cut < items.length - 1 && first + items[cut].size / 2 < all / 2) first += items[cut++].size;
  const [dx, dy] = width > height ? [(width * first) / all, 0] : [0, (height * first) / all];
  return [
    ...boxes(items.slice(0, cut), left, top, dx || width, dy || height),
    ...boxes(items.slice(cut), left + dx, top + dy, width - dx, height - dy),
  ];
}

function clusterTile(cluster, box) {
  const stripes = commonestFirst(cluster.predicted).map(([name, members]) => painted("", name, members));
  const tile = element("button", "tile", ...stripes);
  const roomy = box.width > 90 && box.height > 46;
  const caption = roomy ? `cluster ${cluster.cluster}\n${count(cluster.size)} nodes` : `${cluster.cluster}`;
  if (box.width > 24 + 8 * `${cluster.cluster}`.length && box.height > 26) tile.append(element("span", "caption", caption));
  tile.title = `${cluster.title}: ${count(cluster.size)} nodes`;
  tile.onclick = () => zoom(cluster);
  tile.onmouseenter = tile.onfocus = () => describe(cluster);
  return tile;
}

function memberTile(member) {
  const caption = `node ${member.id}\n${classNames.get(member.prediction)}`;
  const tile = element("div", "tile", painted("", member.prediction, 1), element("span", "caption", caption));
  tile.title = caption;
  return tile;
}

function mix(counts) {
  const all = total(Object.values(counts));
  return commonestFirst(counts)
    .slice(0, 3)
    .map(([name, members]) => [painted("dot", name), `${classNames.get(name)}: ${count(members)} of ${count(all)}`]);
}

function describe(cluster) {
  const inside = cluster.children.length;
  const parts = inside ? `, ${count(inside)} cluster${inside > 1 ? "s" : ""} of level ${cluster.children[0].level}` : "";
  card.replaceChildren(element("h3", "", cluster.title), `${count(cluster.size)} nodes${parts}`);
  if (cluster === whole) return card.append(element("p", "note", "Point at a cluster to read about it."));
  const sections = {
    "Predicted as": mix(cluster.predicted),
    "Labelled as": mix(cluster.labelled),
    "Distinguishing features": cluster.features.map((row) => [
      `${row.name} `,
      element("span", "note", `${row.lift > 0 ? "+" : ""}${row.lift.toFixed(1)}`),
    ]),
    "Typical members": [[cluster.members.slice(0, 5).map((member) => member.id).join(", ")]],
  };
  const list = element("dl", "");
  for (const [heading, rows] of Object.entries(sections)) {
    if (rows.length) list.append(element("dt", "", heading), ...rows.map((row) => element("dd", "", ...row)));
  }
  card.append(list);
}

function zoom(focus) {
  const members = focus.children.length ? [] : focus.members;
  const [width, height] = [map.clientWidth, map.clientHeight];
  map.className = members.length ? "members" : "";
  map.replaceChildren(...members.map(memberTile));
  for (const [cluster, box] of boxes(focus.children, 0, 0, width, height)) {
    const tile = map.appendChild(clusterTile(cluster, box));
    for (const [side, full] of Object.entries({ left: width, top: height, width, height })) {
      tile.style[side] = `${(100 * box[side]) / full}%`;
    }
  }
  map.onmouseleave = () => describe(focus);
  trail.replaceChildren(members.length ? element("span", "note", " › its most typical nodes") : "");
  for (let step = focus; step; step = step.above) {
    const [button, target] = [element("button", "", step.title), step];
    Object.assign(button, { disabled: step === focus, onclick: () => zoom(target) });
    trail.prepend(step.above ? " › " : "", button);
  }
  describe(focus);
}

for (const button of document.querySelectorAll("[data-cluster]")) {
  button.onclick = () => {
    zoom(clusters.get(button.dataset.cluster));
    trail.scrollIntoView();
  };
}
zoom(whole);
