#!/bin/bash
set -e
export PATH=$PATH:/usr/sbin
cp -a /var/lib/dns /var/tmp/dns-before-repair
python3 /solution/repair.py
