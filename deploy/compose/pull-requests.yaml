# Lets the attestor open pull requests. See docs/pull-requests.md.
services:
  attestor:
    networks: [pull-requests]
    environment:
      AEGIS_GITHUB_TOKEN: ${AEGIS_GITHUB_TOKEN:?add it to .env}
      AEGIS_GITHUB_URL: ${AEGIS_GITHUB_URL:-}
      # No default, since every client of the gateway can ask for a pull request.
      AEGIS_GITHUB_REPOSITORIES: ${AEGIS_GITHUB_REPOSITORIES:?add it to .env, as in team/*}

networks:
  pull-requests: {}
