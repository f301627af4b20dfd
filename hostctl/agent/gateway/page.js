// The page is whole without this. It renews the page in place, copies names, and shows times in the reader's zone.
const REFRESH_MS = 5000;
const TIMEOUT_MS = 10000;
let renewedAt = new Date();

function showLocalTimes() {
  for (const time of document.querySelectorAll("time")) {
    time.textContent = new Date(time.dateTime).toLocaleString([], {dateStyle: "medium", timeStyle: "short"});
  }
}

async function renew() {
  // The address may have the key in it, which fetch refuses.
  const reply = await fetch(location.origin + location.pathname, {signal: AbortSignal.timeout(TIMEOUT_MS)});
  if (!reply.ok) throw new Error(`HTTP ${reply.status}`);
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  document.querySelector("main").replaceWith(page.querySelector("main"));
  renewedAt = new Date();
  showLocalTimes();
}

async function keepRenewing() {
  if (!document.hidden) {
    let notice = "";
    try {
      await renew();
    } catch (error) {
      notice = `The gateway does not answer (${error.message}). This page is from ${renewedAt.toLocaleString()}.`;
    }
    document.getElementById("offline").textContent = notice;
    document.body.className = notice ? "offline" : "";
  }
  setTimeout(keepRenewing, REFRESH_MS);
}

document.addEventListener("click", ({target}) => {
  if (target.matches("code")) {
    // navigator.clipboard exists only over HTTPS.
    getSelection().selectAllChildren(target);
    target.classList.toggle("copied", document.execCommand("copy"));
  }
});
showLocalTimes();
setTimeout(keepRenewing, REFRESH_MS);
