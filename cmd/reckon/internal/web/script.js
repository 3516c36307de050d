// Every page works without this script. It adds picking a moment on a strip, copying, and keeping a page current.
const main = document.querySelector("main");
const isReport = document.body.classList.contains("report");

// The server's zone is not known here, so a moment under the pointer is shown in the browser's.
function momentUnder(event, strip) {
  const box = strip.getBoundingClientRect();
  const share = Math.min(Math.max((event.clientX - box.left) / box.width, 0), 1);
  const since = Number(strip.dataset.since);
  return new Date(since + share * (Number(strip.dataset.until) - since));
}

async function copy(button) {
  const code = button.previousElementSibling;
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  } catch {
    // A browser offers its clipboard only over TLS and on loopback.
    getSelection().selectAllChildren(code);
    button.textContent = "Selected";
  }
  setTimeout(() => (button.textContent = "Copy"), 2000);
}

main.addEventListener("click", (event) => {
  const strip = event.target.closest(".strip[data-since]");
  if (strip && !isReport) {
    const address = new URL(location);
    address.searchParams.set("at", momentUnder(event, strip).toISOString());
    address.searchParams.delete("page");
    location.assign(address);
  } else if (event.target.matches(".copy")) {
    copy(event.target);
  }
});

main.addEventListener("pointermove", (event) => {
  const strip = event.target.closest(".strip[data-since]");
  if (strip) {
    let title = strip.querySelector("title");
    title ??= strip.appendChild(document.createElementNS(strip.namespaceURI, "title"));
    title.textContent = momentUnder(event, strip).toLocaleString([], { timeZoneName: "short" });
  }
});

// replaceContent keeps what the reader has opened, typed, scrolled to and focused.
function replaceContent(html) {
  const focusable = () => [...main.querySelectorAll("a[href], button, input, summary, [tabindex]")];
  const identity = (element) => element.id || element.getAttribute("href") || element.closest("[id]").id;
  const active = document.activeElement;
  const twins = () => focusable().filter((element) => identity(element) === activeIdentity);
  const activeIdentity = main.contains(active) && active !== main ? identity(active) : null;
  const activePlace = twins().indexOf(active);
  const before = [...main.querySelectorAll("[id]")].map((element) => [element, element.scrollLeft]);

  main.innerHTML = html;
  for (const [old, scrolled] of before) {
    const fresh = document.getElementById(old.id);
    if (fresh && old.matches("input")) {
      fresh.replaceWith(old);
    } else if (fresh) {
      fresh.toggleAttribute("open", old.hasAttribute("open"));
      fresh.scrollLeft = scrolled;
    }
  }
  twins()[activePlace]?.focus({ preventScroll: true });
}

function keepCurrent(seconds) {
  const lost = document.getElementById("lost");
  const patience = 20_000;
  let tag = "";
  let heardAt = new Date();
  let asking = false;

  function sayLost(why) {
    const when = heardAt.toLocaleString([], { timeZoneName: "short" });
    lost.textContent = `${why} This page shows the state of ${when}, and may be out of date.`;
    lost.hidden = false;
  }

  async function refresh() {
    if (asking || document.hidden) {
      return;
    }
    asking = true;
    // A tab that was hidden, or a phone that slept, must not show its old state as the present meanwhile.
    if (lost.hidden && Date.now() - heardAt > 2000 * seconds + patience) {
      sayLost("Asking the server again.");
    }
    try {
      const headers = { "Reckon-Refresh": "1", "If-None-Match": tag };
      const response = await fetch(location.href, { headers, signal: AbortSignal.timeout(patience) });
      if (response.status === 401) {
        sayLost("The token is no longer valid; reload the page to sign in.");
      } else if (response.status >= 500 || !response.headers.has("Reckon-Refresh")) {
        sayLost("The server cannot answer.");
      } else {
        if (response.status !== 304) {
          replaceContent(await response.text());
          tag = response.headers.get("ETag") ?? "";
        }
        heardAt = new Date();
        lost.hidden = true;
      }
    } catch {
      sayLost("Lost the server.");
    }
    asking = false;
  }

  setInterval(refresh, 1000 * seconds);
  document.addEventListener("visibilitychange", refresh);
}

// The report's address holds the chosen application, so that a link can lead to it.
function filterReport(filter) {
  function follow() {
    filter.value = new URLSearchParams(location.hash.slice(1)).get("app") ?? "";
    filter.selectedIndex = Math.max(filter.selectedIndex, 0);
    for (const part of document.querySelectorAll("[data-app]")) {
      part.hidden = filter.value !== "" && part.dataset.app !== filter.value;
    }
  }
  filter.addEventListener("change", () => (location.hash = new URLSearchParams({ app: filter.value })));
  addEventListener("hashchange", follow);
  follow();
}

if (isReport) {
  filterReport(document.getElementById("filter"));
} else if (main.dataset.refresh) {
  keepCurrent(Number(main.dataset.refresh));
}
