"""The panels' calls, each under `/api/runs/{run}`."""

from fastapi import APIRouter

router = APIRouter()
