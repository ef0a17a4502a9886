#!/bin/bash
set -euo pipefail
cp /solution/002_merge_accounts.sql /app/migrations/
