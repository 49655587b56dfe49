/** The token arrives in the link's fragment, which no server sees. Storage, unlike a cookie, is kept to one port. */

const KEY = "aegis.token";
export const TOKEN_PATTERN = "[!-~]{16,1024}";
const listeners = new Set<() => void>();

export const token = (): string | null => localStorage.getItem(KEY);

export function setToken(value: string | null): void {
  if (value === null) localStorage.removeItem(KEY);
  else localStorage.setItem(KEY, value);
  for (const listener of listeners) listener();
}

export function onToken(listener: () => void): () => void {
  listeners.add(listener);
  return () => listeners.delete(listener);
}

/** Takes the token out of the address bar, so that a copied address does not carry it. */
export function adoptToken(): void {
  const given = new URLSearchParams(location.hash.slice(1)).get("token");
  if (given === null) return;
  history.replaceState(null, "", location.pathname + location.search);
  if (new RegExp(`^${TOKEN_PATTERN}$`).test(given)) setToken(given);
}
