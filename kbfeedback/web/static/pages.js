// Every page works without this. It adds keys, ticking in groups, and keeping one's place.
const all = (selector) => [...document.querySelectorAll(selector)];
const place = location.pathname + (new URLSearchParams(location.search).get("page") ?? "");
// One's place is counted from the list of papers, since what lies above it can load later.
const listTop = () => (document.querySelector("#papers .papers") ?? document.body).getBoundingClientRect().top;

document.addEventListener("keydown", (event) => {
  if (event.target.matches("input:not([type=checkbox])") || event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
  all("[data-key]").find((control) => control.dataset.key === event.key.toLowerCase())?.click();
});

// Nobody reads a question this quickly: such an answer is the one before, given twice.
const TOO_SOON = 450;
document.addEventListener("submit", (event) => {
  if (location.pathname !== "/review") return sessionStorage.setItem(place, listTop());
  if (event.submitter?.name !== "action") return;
  if (Date.now() - sessionStorage.getItem("answered") < TOO_SOON) event.preventDefault();
  else sessionStorage.setItem("answered", Date.now());
});
if (location.search.includes("changed=")) scrollBy(0, listTop() - (sessionStorage.getItem(place) ?? listTop()));

const papers = document.querySelector("#papers");
const boxes = () => all("#papers [name=paper]");

function count() {
  const ticked = boxes().filter((box) => box.checked).length;
  const elsewhere = boxes().filter((box) => box.checked && box.hidden).length;
  papers.querySelector("[data-ticked]").textContent =
    ticked ? `${ticked} ticked${elsewhere ? `, ${elsewhere} on other pages` : ""}` : "Tick papers, then";
  for (const button of all("#papers button[name=action]")) button.disabled = !ticked;
}

// A paper on another page of the profile gets a hidden box.
function tick(ids) {
  const wanted = new Set(ids);
  for (const box of boxes()) box.checked = wanted.delete(box.value);
  for (const value of wanted) {
    papers.append(Object.assign(document.createElement("input"), { type: "checkbox", name: "paper", value, checked: true, hidden: true }));
  }
  count();
}
const ticked = () => boxes().filter((box) => box.checked).map((box) => box.value);

document.addEventListener("click", (event) => {
  const { target } = event;
  if (target.matches("[data-close]")) target.closest(".change").remove();
  else if (target.matches("[data-back]") && history.length > 1) event.preventDefault(), history.back();
  else if (target.matches("[data-tick]")) tick(JSON.parse(target.dataset.tick));
  else if (target.matches("[data-all]")) tick(target.checked ? boxes().filter((box) => box.checked || !box.hidden).map((box) => box.value) : []);
  else if (papers && target.matches(".pages a")) sessionStorage.setItem("ticked", JSON.stringify([location.pathname, ticked()]));
  else if (!target.matches("a, input") && !getSelection().toString()) target.closest(".papers li")?.querySelector("input")?.click();
});

if (papers) {
  const [profile, ids] = JSON.parse(sessionStorage.getItem("ticked") ?? "[]");
  sessionStorage.removeItem("ticked");
  if (profile === location.pathname) tick(ids);
  papers.addEventListener("change", count);
  addEventListener("pageshow", count);
}

for (const part of all("[data-load]")) {
  fetch(part.dataset.load).then(async (response) => {
    if (response.ok) part.innerHTML = await response.text();
    part.dataset.loaded = "";
  });
}
