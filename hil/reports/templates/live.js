const POLL_MS = 1000;
const offline = document.getElementById("offline");
let version = "";

// Only the sections that changed are swapped, with their images decoded first, so nothing blinks.
async function show(html) {
  const fresh = new DOMParser().parseFromString(html, "text/html");
  for (const parsed of fresh.querySelectorAll("main > [id]")) {
    const shown = document.getElementById(parsed.id);
    for (const details of parsed.querySelectorAll("details")) {
      details.open = document.getElementById(details.id)?.open ?? details.open;
    }
    if (parsed.isEqualNode(shown)) continue;
    const section = document.importNode(parsed, true);
    await Promise.allSettled([...section.querySelectorAll("img")].map((image) => image.decode()));
    shown.replaceWith(section);
  }
}

async function poll() {
  let problem = "";
  try {
    const reply = await fetch("/", { headers: { "If-None-Match": version } });
    if (reply.ok) {
      await show(await reply.text());
      version = reply.headers.get("ETag");
    } else if (reply.status !== 304) {
      problem = await reply.text();
    }
  } catch {
    problem = "hil watch does not answer";
  }
  offline.textContent = problem && `This page is no longer live: ${problem}`;
  offline.hidden = !problem;
}

async function follow() {
  if (!document.hidden) await poll();
  setTimeout(follow, POLL_MS);
}

follow();
