// What the panel beside the plot says about a row, a region or a variable.

const heading = (text) => element("h3", {}, text);
const paragraph = (...parts) => element("p", {}, ...parts);
const facts = (pairs) => element("dl", {}, ...pairs.flatMap(([name, text]) => [element("dt", {}, name), element("dd", {}, text)]));
const field = (lines, name, key, options) => ({ name, at: (line) => lines[line][key], ...options });
const afterSteps = held.analysed.length ? `, after ${held.steps}` : "";

function contrastTable(title, lines, here, digits, rename = ({ name }) => name) {
  const columns = [
    textColumn("Variable", lines.map(rename)),
    field(lines, here, "here", { digits }),
    field(lines, "Mean of the rest", "rest", { digits: 4 }),
    field(lines, "SDs apart", "difference", { decimals: 2, shade: (line) => lines[line].difference / 2.5 }),
  ];
  return lines.length > 0 && liveTable({ title, columns, count: lines.length, pageSize: 10, choose: (line) => links.variable(lines[line].name) });
}

function openingPanel() {
  const odd = sheetOf("odd");
  return [
    heading("Ask the plot"),
    element("ul", {},
      element("li", {}, "Select a point to see its values against the rest, and why it is odd."),
      element("li", {}, "Draw around a region, or select a group in the legend, to see what sets it apart."),
      element("li", {}, "Search for a variable to colour by it."),
      hasWebGl && element("li", {}, "Choose a depth to turn the cloud in 3D.")),
    odd && button(`Show the oddest row, ${nameOf(odd.rows[0][0])}`, () => links.row(odd.rows[0][0])),
  ];
}

function verdict(row) {
  const odd = sheetOf("odd");
  const cause = odd?.words[1][1][odd.rows[0].indexOf(row)];
  const judged = measures.map((each) => (hollow[row] === held.notFitted ? { ...each, limit: each.newLimit } : each)).filter(({ limit }) => limit);
  const over = judged.filter(({ values, limit }) => values[row] > limit);
  const against = (which) => which.map((each) => `${each.name} is ${textOf(each, row)} (limit ${written(each.limit, null, 4)})`).join("; ");
  if (!over.length) return judged.length > 0 && paragraph(`It is not odd: ${against(judged)}.`);
  const how = new Set(over.map(({ name }) => (/^(T|Score)/.test(name) ? "lies far out along the usual patterns" : "breaks the usual patterns")));
  return element("p", { className: "caution" }, `It is odd: it ${[...how].join(", and ")}. ${against(over)}.`, cause && ` Responsible: ${cause}.`);
}

function rowPanel(row) {
  const lines = largestFirst(variableContrasts(indicator([row])));
  const estimated = variables.filter((variable) => variable.estimated?.[row]);
  const listed = estimated.slice(0, 8).map((variable) => `${variable.name} as ${written(variable.values[row], null, 4)}`);
  const about = [...labels.filter((label) => label !== naming), ...components.slice(0, 3)];
  return [
    heading(nameOf(row) === placeOf(row) ? placeOf(row) : `${nameOf(row)} (${placeOf(row)})`),
    verdict(row),
    hollow[row] > 0 && paragraph(`It is drawn hollow because it is ${held.whyHollow[hollow[row]]}.`),
    listed.length > 0 && paragraph(`${counted(estimated.length, "cell")} estimated: ${listed.join(", ")}${estimated.length > 8 ? ", …" : "."}`),
    facts(about.map((column) => [column.name, textOf(column, row) || MISSING])),
    contrastTable(nameOf(row), lines, "Value", 7, ({ name, variable }) => (variable.estimated?.[row] ? `${name} (estimated)` : name)),
    lines.length > 0 && note(`Differences are in standard deviations of all rows${afterSteps}.`),
  ];
}

function regionPanel(rows, title) {
  const opening = heading(`${title}: ${counted(rows.length, "row")}`);
  if (rows.length === everyRow.length) return [opening, paragraph("That is every row, so none is left to compare them with.")];
  const inside = indicator(rows);
  const inferred = inferredContrasts(inside);
  const lines = largestFirst([...variableContrasts(inside), ...inferred]);
  const groups = groupContrasts(inside, rows.length).sort((a, b) => b.difference - a.difference);
  const leaders = lines.slice(0, 5).filter(({ difference }) => Math.abs(difference) >= 0.3);
  const side = (word, sign) => {
    const names = leaders.filter(({ difference }) => sign * difference > 0).map(({ name }) => name);
    return names.length ? `${word} in ${new Intl.ListFormat("en").format(names)}` : [];
  };
  const shares = [textColumn("Group", groups.map(({ name }) => name)), field(groups, "Here (%)", "here", { decimals: 1 }), field(groups, "The rest (%)", "rest", { decimals: 1 })];
  return [
    opening,
    lines.length > 0 && paragraph(leaders.length ? `They are ${[side("higher", 1), side("lower", -1)].flat().join("; and ")}.` : "No variable sets them far apart."),
    contrastTable(`${title} against the rest`, lines, "Mean here", 4),
    lines.length > 0 && note(`Differences are in standard deviations of all rows${afterSteps}.${inferred.length ? " Where no means are given, the file lacks the values, and the difference is estimated from the components." : ""}`),
    groups.length > 0 && liveTable({ title: `${title} by group`, columns: shares, count: groups.length, pageSize: 5 }),
    paragraph(button("Download these rows", () => saveCsv(title, rowColumns(rows, variables), range(rows.length)))),
  ];
}

function variablePanel(name) {
  const [column, line] = [named.get(name), fittedNames.indexOf(name)];
  const owner = [...named.keys()].find((each) => name.startsWith(`${each}=`));
  const known = column && isNumeric(column) ? ranked(column.values) : [];
  const quantiles = [["Lowest", 0], ["Median", 0.5], ["Highest", 1]].map(([title, share]) => {
    const at = share * (known.length - 1);
    return [title, written((known[Math.floor(at)] + known[Math.ceil(at)]) / 2, null, 7)];
  });
  const gaps = column?.estimated?.reduce((sum, each) => sum + each, 0);
  const at = (j) => correlations.values[j][line];
  const columns = [textColumn("Component", correlations.columns), { name: "Correlation", at, shade: at, decimals: 2 }];
  return [
    heading(name),
    !column && paragraph(owner ? `It is a level of ${owner}, which can colour the rows.` : "This file does not hold its values, so it cannot colour the rows."),
    column?.isDropped && paragraph("A step dropped it before the fit. Its values are as they were read."),
    known.length > 0 && facts([...quantiles, ...(gaps ? [["Estimated", counted(gaps, "cell")]] : [])]),
    column && !isNumeric(column) && paragraph("Select a group in the legend to see what sets it apart."),
    line >= 0 && liveTable({ title: name, columns, count: correlations.columns.length, pageSize: 10 }),
  ];
}
