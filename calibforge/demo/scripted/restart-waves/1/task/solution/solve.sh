#!/bin/bash
set -euo pipefail
cp /solution/plan.py /app/plan.py
