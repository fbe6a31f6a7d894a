// Show each time in the reader's zone.
const format = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
for (const time of document.querySelectorAll("time[datetime]")) {
  time.textContent = format.format(new Date(time.dateTime));
}

// Save the unticked boxes in a cookie, or a reload would tick them again.
document.querySelector("form[data-cookie]")?.addEventListener("change", ({ currentTarget: form }) => {
  const unticked = [...form.querySelectorAll("[name=scope]:not(:checked)")].map((box) => box.dataset.index);
  document.cookie = form.dataset.cookie.replace("=", `=${unticked.join(".")}`);
});

// Back may restore a page from memory despite `no-store`, after its user has signed out.
addEventListener("pageshow", (event) => {
  if (event.persisted) {
    document.body.hidden = true;
    location.reload();
  }
});
