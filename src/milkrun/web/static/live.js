// Keeps the page current. It is patched in place, so focus, scrolling, open sections and typed text all stay.
const main = document.querySelector("main");
const offline = document.getElementById("offline");
const idOf = (node) => node.getAttribute?.("id") ?? "";

function patch(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  // A list that changed under a choice would change whom a report is sent to.
  if (old.nodeName === "SELECT" && old.value) return;
  const unused = [...old.childNodes];
  const wanted = [...fresh.childNodes].map((child) => {
    const at = unused.findIndex((each) => each.nodeName === child.nodeName && idOf(each) === idOf(child));
    if (at < 0) return child;
    const [twin] = unused.splice(at, 1);
    patch(twin, child);
    return twin;
  });
  unused.forEach((child) => child.remove());
  wanted.forEach((child, at) => {
    if (old.childNodes[at] !== child) old.insertBefore(child, old.childNodes[at] ?? null);
  });
}

async function refresh() {
  try {
    const response = await fetch(location.href);
    if (!response.ok) throw new Error(response.statusText);
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    const focused = document.activeElement;
    patch(main, fresh.querySelector("main"));
    if (focused !== document.activeElement) focused.focus({ preventScroll: true });
    document.title = fresh.title;
    offline.hidden = true;
  } catch {
    offline.hidden = false;
  }
}

async function keepCurrent() {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, main.dataset.refresh * 1000));
    if (!document.hidden) await refresh();
  }
}

document.querySelector(".graph [aria-current]")?.closest(".scroll").scrollTo({
  left: document.querySelector(".graph [aria-current] rect").x.baseVal.value - main.clientWidth / 2 + 100,
});
if (main.dataset.refresh) keepCurrent();
