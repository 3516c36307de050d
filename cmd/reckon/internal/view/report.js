const filter = document.getElementById("filter");
const show = () => {
  for (const part of document.querySelectorAll("[data-app]")) {
    part.hidden = filter.value !== "" && part.dataset.app !== filter.value;
  }
};
// The address holds the chosen application, so that a link can lead to it.
const follow = () => {
  filter.value = new URLSearchParams(location.hash.slice(1)).get("app") ?? "";
  filter.selectedIndex = Math.max(filter.selectedIndex, 0);
  show();
};
filter.addEventListener("change", () => {
  location.hash = new URLSearchParams({ app: filter.value });
  show();
});
addEventListener("hashchange", follow);
follow();
