import { defineConfig } from "vite";

export default defineConfig({
  build: {
    outDir: "../aegis_gateway/static",
    emptyOutDir: true,
    // The page's policy allows no `data:` addresses.
    assetsInlineLimit: 0,
    license: { fileName: "licenses.md" },
    // Fixed names keep the committed bundle's history to its contents. The server sends ETags.
    rolldownOptions: {
      output: { entryFileNames: "assets/[name].js", assetFileNames: "assets/[name][extname]" },
      checks: { moduleLevelDirective: false },
    },
  },
  // For `npx vite`, beside a running `aegis ui`.
  server: {
    proxy: {
      "/api": {
        target: "http://127.0.0.1:7412",
        changeOrigin: true,
        headers: { origin: "http://127.0.0.1:7412" },
      },
    },
  },
});
