// Turns one of the server's addresses into that of the same page here, which may be a static site in any folder.

const ROOT = new URL("..", import.meta.url);

export function addressOf(address) {
  const { pathname, searchParams, hash } = new URL(address, ROOT);
  if (!document.documentElement.dataset.published) return address;
  // A page is a folder with an `index.html`, and so is each revision of a bug.
  const folder = [pathname.slice(1), encodeURIComponent(searchParams.get("revision") ?? "")].filter(Boolean).join("/");
  searchParams.delete("revision");
  return `${ROOT.pathname}${folder && `${folder}/`}${searchParams.size ? `?${searchParams}` : ""}${hash}`;
}
