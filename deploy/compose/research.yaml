# Lets the oracle search with Tavily. See docs/models.md.
services:
  oracle:
    networks: [research]
    environment:
      TAVILY_API_KEY: ${TAVILY_API_KEY:?add it to .env}
      AEGIS_TAVILY_URL: ${AEGIS_TAVILY_URL:-}

networks:
  research: {}
