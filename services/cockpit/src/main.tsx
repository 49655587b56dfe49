import "./ui/tokens.css";
import "./ui/base.css";

import { QueryClient, QueryClientProvider } from "@tanstack/react-query";
import { createRoot } from "react-dom/client";
import { isPassing } from "./api/client";
import { adoptToken } from "./api/token";
import { Shell } from "./shell/Shell";

const RETRY_MS = 1500;

// The gateway is often on this machine, so whether the browser is online says nothing.
const queries = new QueryClient({
  defaultOptions: {
    queries: { networkMode: "always", retry: (_, error) => isPassing(error), retryDelay: RETRY_MS },
    mutations: { networkMode: "always" },
  },
});

adoptToken();
addEventListener("hashchange", adoptToken);
createRoot(document.getElementById("root") as HTMLElement).render(
  <QueryClientProvider client={queries}>
    <Shell />
  </QueryClientProvider>,
);
