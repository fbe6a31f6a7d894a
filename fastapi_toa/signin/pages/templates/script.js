// Show each time in the reader's zone.
for (const time of document.querySelectorAll("time[datetime]")) {
  const timeStyle = "seconds" in time.dataset ? "medium" : "short";
  time.textContent = new Date(time.dateTime).toLocaleString(undefined, { dateStyle: "medium", timeStyle });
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
