#!/bin/bash
# Usage: bash apply.sh DATABASE MIGRATION
exec sqlite3 -bail "$1" 'PRAGMA foreign_keys = ON' BEGIN ".read $2" COMMIT
