# Lets red, blue and the evolver send source to the models that .env names. See docs/models.md.
x-asks-models: &asks-models
  networks: [models]
  environment:
    AEGIS_MODEL_PRESET: ${AEGIS_MODEL_PRESET:-}
    NEBIUS_API_KEY: ${NEBIUS_API_KEY:-}
    AEGIS_MODEL_URL: ${AEGIS_MODEL_URL:-}
    AEGIS_MODEL_KEY: ${AEGIS_MODEL_KEY:-}
    AEGIS_MODEL_NAMES: ${AEGIS_MODEL_NAMES:-}
    AEGIS_MODEL_PRICES: ${AEGIS_MODEL_PRICES:-}
    AEGIS_MODEL_TOKENS: ${AEGIS_MODEL_TOKENS:-}
    AEGIS_MODEL_DOLLARS: ${AEGIS_MODEL_DOLLARS:-}
    AEGIS_MODEL_REPLY_TOKENS: ${AEGIS_MODEL_REPLY_TOKENS:-}
    AEGIS_MODEL_SECONDS: ${AEGIS_MODEL_SECONDS:-}

services:
  red: *asks-models
  blue: *asks-models
  evolver: *asks-models

networks:
  models: {}
