"""ns2 holds the lost updates; replay ns1's post-restore requests (log + journal) on top of them."""

import glob
import os
import re
import subprocess
import time
from pathlib import Path

import fixconf


def sh(c):
    return subprocess.run(c, shell=True, check=True, capture_output=True, text=True).stdout


def axfr(port, key, zone, src):
    out = sh(f"dig -b {src} @127.0.0.1 -p {port} -k /etc/dns/keys/{key}.key {zone} axfr +noall +answer")
    rr = [line.split(None, 4) for line in out.splitlines() if line and line[0] != ";"]
    return rr[0][4].split(), {(r[0], r[3], r[4]) for r in rr if r[3] not in ("SOA", "TSIG")}


F, R = "kestrel.example", "20.10.in-addr.arpa"
Z = {
    ("ipam", F): ("xfr-inside", "inside.kestrel.example.db"),
    ("ipam", R): ("xfr-inside", "inside.20.10.db"),
    ("deploy", F): ("xfr-public", "public.kestrel.example.db"),
}
data, soa = {}, {}
for (k, z), (x, _) in Z.items():
    s1, d1 = axfr(5301, x, z, "127.0.0.1")
    s2, d2 = axfr(5302, x, z, "127.0.0.1")
    data[k, z] = d2 if k == "ipam" else d1
    s1[2] = str(max(int(s1[2]), int(s2[2])) + 1000)
    soa[k, z] = " ".join(s1)
# The log omits the rdata of single-record deletions; the journal has it.
dels = {}
for line in sh("named-journalprint /var/lib/dns/ns1/inside.kestrel.example.db.jnl").splitlines():
    op, n, _, _, t, d = line.split(None, 5)
    if op == "del":
        dels.setdefault((n, t), []).append(d)
for line in sorted(
    (line for f in glob.glob("/var/log/dns/ns1/update.log*") for line in Path(f).read_text().splitlines()),
    key=lambda line: line[:23],
):
    m = re.search(r"/key (\S+): view \w+: updating zone '(.*?)/IN': (.*)", line)
    if not m or line < "2025-06-12":
        continue
    d, op = data[m[1], m[2]], m[3]
    if a := re.match(r"adding an RR at '(.*?)' (\S+) (.*)", op):
        d.add((a[1] + ".", a[2], a[3]))
    elif a := re.match(r"deleting rrset at '(.*?)' (\S+)", op):
        d -= {r for r in d if r[:2] == (a[1] + ".", a[2])}
    elif a := re.match(r"delete all rrsets from name '(.*?)'", op):
        d -= {r for r in d if r[0] == a[1] + "."}
    elif a := re.match(r"deleting an RR at (\S+) (\S+)", op):
        (v,) = dels[a[1] + ".", a[2]]
        d.discard((a[1] + ".", a[2], v))
    else:
        assert "unsuccessful" in op, op
sh("dnsctl stop")
fixconf.ns1()
fixconf.rest()
for (k, z), (_, f) in Z.items():
    for p in glob.glob(f"/var/lib/dns/ns[12]/{f}*"):
        os.remove(p)
    with open("/var/lib/dns/ns1/" + f, "w") as o:
        o.write(
            f"$TTL 300\n{z}. IN SOA {soa[k, z]}\n"
            + "".join(f"{n} IN {t} {v}\n" for n, t, v in sorted(data[k, z]))
        )
subprocess.run(["dnsctl", "start"], check=True)
time.sleep(3)
for (k, z), (x, _) in Z.items():
    assert axfr(5302, x, z, "127.0.0.1")[1] == data[k, z]
