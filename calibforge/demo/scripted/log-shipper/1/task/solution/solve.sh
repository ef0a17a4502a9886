#!/bin/bash
set -euo pipefail
cp /solution/ship.py /app/ship.py
