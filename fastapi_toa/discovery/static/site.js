// What the server told the page, and where the app is.

export const config = JSON.parse(document.body.dataset.config);

// Whatever precedes the explorer's path in the address bar is the app's prefix, whether or not a proxy strips it.
export const listingUrl = location.origin + location.pathname.replace(/\/$/, "");
export const appUrl = listingUrl.slice(0, listingUrl.length - encodeURI(config.discovery.replace(/\/$/, "")).length);
