// Tabs, the theme and the chart switches. It follows questions.js in one script.

function startSwitches(section) {
  const apply = () => {
    const shown = ticked(section);
    for (const bar of all(section, "[data-run]")) bar.hidden = !shown.includes(bar.dataset.run);
  };
  section.addEventListener("input", apply);
  if (section.querySelector(".chips")) apply();
}

function startTheme() {
  const { style } = document.documentElement;
  const button = document.getElementById("theme");
  button.hidden = false;
  button.addEventListener("click", () => {
    const dark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    style.colorScheme = dark ? "light" : "dark";
  });
}

function startTabs() {
  const articles = all(document, ".benchmark");
  const starters = articles.map((article, position) => once(() => startBrowser(article.querySelector(".browser"), position)));
  const show = async () => {
    const target = document.getElementById(location.hash.slice(1));
    const current = target?.closest(".benchmark") ?? articles[0];
    for (const article of articles) article.hidden = article !== current;
    for (const tab of all(document, ".tabs a")) tab.ariaCurrent = tab.hash === `#${current.id}` ? "page" : null;
    await starters[articles.indexOf(current)]();
    target?.scrollIntoView();
  };
  addEventListener("hashchange", show);
  show();
}

addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input[type=search], select")) return;
  event.preventDefault();
  document.querySelector(".benchmark:not([hidden]) input[type=search]").focus();
});
startTheme();
all(document, ".switched").forEach(startSwitches);
startTabs();
